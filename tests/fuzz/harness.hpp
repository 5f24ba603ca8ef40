// What the fuzz targets share. Any outcome but a result or an Error is a finding.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "data/manifest.hpp"

namespace glmfeed::fuzz {

// Replaces a file in this process's own folder, and returns its path.
std::string write_file(const std::string& name, std::string_view content);

struct Data {
  data::Catalog catalog;
  std::shared_ptr<const data::Batch> first_batch;  // Null if it was not read.
};

// Describes, indexes and reads the first batches, as producers and a trainer would together.
Data read_dataset(const data::Dataset& dataset);

}  // namespace glmfeed::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
