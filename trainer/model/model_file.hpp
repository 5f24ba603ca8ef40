// The JSON file of a model.
#pragma once

#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

// Only a model with `na_values` needs format 2: a reader of format 1 would take those for data.
constexpr int model_format_version = 2;

std::string to_json(const Model& model);
// Both throw an input error that names the file.
Model parse_model(std::string_view json, const std::string& path);
Model load_model(const std::string& path);

}  // namespace glmfeed::trainer
