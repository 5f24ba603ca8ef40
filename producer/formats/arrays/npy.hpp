// NumPy's npy files.
#pragma once

#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer {

bool is_npy_name(const std::string& path);

// Checks that the file is whole. It is opened anew for each read, so there may be any number.
// The entry needs only its path. Reads throw unless the file has any digest that it gives.
std::unique_ptr<Array> open_npy(const Root& root, data::FileEntry entry);

// All of one file, as a dense tensor.
data::Tensor read_whole_npy(const Root& root, const std::string& path);

}  // namespace glmfeed::producer
