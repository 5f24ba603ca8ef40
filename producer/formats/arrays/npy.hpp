// Reads NumPy's npy files.
#pragma once

#include "producer/formats/arrays/array.hpp"

namespace glmfeed::producer {

bool is_npy_name(const std::string& path);

// Throws if the file is truncated. Each read reopens it, so arrays hold no file descriptors.
// `entry` needs only a path; if it has a digest, reads throw unless the file matches.
std::unique_ptr<Array> open_npy(const Root& root, data::FileEntry entry);

// Reads a whole file as a dense tensor.
data::Tensor read_whole_npy(const Root& root, const std::string& path);

}  // namespace glmfeed::producer
