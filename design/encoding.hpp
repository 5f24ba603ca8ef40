// Makes features of a table's numbers and codes: one for each number, and one for each level.
#pragma once

#include "data/manifest.hpp"

namespace glmfeed::design {

// Codes are what travels and is cached. Rows are expanded a block at a time, as they are used.
class Encoding {
 public:
  struct Part {
    int32_t first = 0;    // Feature.
    int32_t levels = -1;  // Negative for a number.
  };

  Encoding(const std::vector<data::Input>& inputs, bool keep_all_levels);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  // The first feature of each input that has any, then the end.
  [[nodiscard]] const std::vector<int64_t>& groups() const { return groups_; }
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }
  // How many levels of a category have no feature.
  [[nodiscard]] int32_t baseline() const { return baseline_; }
  [[nodiscard]] int64_t inputs() const { return std::ssize(parts_); }
  // Dense while the levels are few beside the numbers, since dense kernels are several times
  // faster.
  [[nodiscard]] data::Layout layout() const;

  // As float64. A missing level gives NaN in all the features of its input, or in a sparse row in
  // the first. Throws at a code that is no level.
  [[nodiscard]] data::Tensor expand(const data::Tensor& numbers, const data::Tensor& codes) const;

 private:
  template <class Put>
  void for_each_value(const double* numbers, const int32_t* codes, const Put& put) const;

  int32_t baseline_;
  std::vector<Part> parts_;
  std::vector<std::string> names_;
  std::vector<int64_t> groups_;
};

}  // namespace glmfeed::design
