// Several npy files read as one array, joined along the first axis.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "producer/file.hpp"
#include "wire/batch.hpp"

namespace glmfeed {

// Checks that the files are whole and agree in shape, and lists them in `entries`. Files that
// differ in dtype travel as float64.
TensorType describe_npy_array(std::string_view name, const std::vector<std::string>& paths,
                              const Root& root, std::vector<FileEntry>& entries);

class NpyArray {
 public:
  NpyArray(TensorType type, const std::vector<FileEntry>& entries, const Root& root);

  // Little-endian rows in C order. They are a view of the file wherever it stores them so.
  [[nodiscard]] Bytes read(int64_t first_row, int64_t rows) const;

 private:
  [[nodiscard]] Bytes read_file(int64_t index, int64_t first_row, int64_t rows) const;

  TensorType type_;
  FileSet files_;
  std::vector<int64_t> starts_;  // The first row of each file, then the total.
};

// All of one npy file, as a dense tensor.
Tensor read_whole_npy(const Root& root, const std::string& path);

}  // namespace glmfeed
