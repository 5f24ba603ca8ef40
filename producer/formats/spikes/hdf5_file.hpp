// Reads lists of values from an HDF5 file. Only this class includes HDF5's headers.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// Failures are input errors that name the file and the data set. Data that the file keeps in other
// files is refused, since those could lie outside the root.
class Hdf5File {
 public:
  Hdf5File(const Root& root, const std::string& name);
  ~Hdf5File();

  [[nodiscard]] bool has(const std::string& path) const;
  [[nodiscard]] std::vector<std::string> members(const std::string& group) const;
  // The paths below a group, relative to it. No soft link is followed.
  [[nodiscard]] std::vector<std::string> descendants(const std::string& group) const;
  [[nodiscard]] bool is_float32(const std::string& path) const;
  // Empty if the data set holds no numbers, or cannot be opened.
  [[nodiscard]] std::vector<int64_t> shape_of_numbers(const std::string& path) const;
  // Of a data set, if it has one such number.
  [[nodiscard]] std::optional<double> attribute(const std::string& path, const char* name) const;
  // Flattened. Items of more than one value lie along the last axis.
  [[nodiscard]] std::vector<double> reals(const std::string& path, size_t item_size = 1) const;
  [[nodiscard]] std::vector<int64_t> integers(const std::string& path) const;
  // Empty if the data set holds no text.
  [[nodiscard]] std::vector<std::string> texts(const std::string& path) const;

 private:
  struct State;
  class Column;
  std::unique_ptr<State> state_;
};

}  // namespace glmfeed::producer
