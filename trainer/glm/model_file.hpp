// The JSON file of a model.
#pragma once

#include "trainer/glm/model.hpp"

namespace glmfeed {

constexpr int model_format_version = 1;

std::string to_json(const Model& model);
// Both throw an input error that names the file.
Model parse_model(std::string_view json, const std::string& path);
Model load_model(const std::string& path);

}  // namespace glmfeed
