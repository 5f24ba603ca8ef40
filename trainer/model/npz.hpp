// Builds one of NumPy's npz files in memory: a zip archive of uncompressed npy files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace glmfeed::trainer {

class Npz {
 public:
  void add(const std::string& name, std::span<const double> values,
           const std::vector<int64_t>& shape);
  void add(const std::string& name, double value) { add(name, {&value, 1}, {}); }
  // ASCII only.
  void add_text(const std::string& name, std::string_view text);
  [[nodiscard]] std::string finish() const;

 private:
  std::vector<std::pair<std::string, std::string>> files_;  // Each name and its content.
};

}  // namespace glmfeed::trainer
