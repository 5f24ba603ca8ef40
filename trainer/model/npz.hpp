// Builds one of NumPy's npz files in memory: a zip archive of uncompressed npy files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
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
  void add_file(const std::string& name, const std::string& content);

  std::string files_;
  std::string directory_;
  int64_t count_ = 0;
};

}  // namespace glmfeed::trainer
