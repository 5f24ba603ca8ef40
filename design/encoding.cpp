#include "design/encoding.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace glmfeed::design {

Encoding::Encoding(const std::vector<data::Input>& inputs, bool keep_all_levels)
    : baseline_(keep_all_levels ? 0 : 1) {
  for (const data::Input& input : inputs) {
    if (input.role != data::Role::feature) continue;
    const auto first = static_cast<int32_t>(names_.size());
    parts_.push_back({first, input.is_coded() ? static_cast<int32_t>(input.levels.size()) : -1});
    if (!input.is_coded()) names_.push_back(input.name);
    for (size_t level = baseline_; input.is_coded() && level < input.levels.size(); ++level) {
      names_.push_back(fmt::format("{}={}", input.name, input.levels[level]));
    }
    if (std::ssize(names_) > first) groups_.push_back(first);
  }
  groups_.push_back(std::ssize(names_));
}

data::Layout Encoding::layout() const {
  return std::ssize(names_) <= 8 + 2 * inputs() ? data::Layout::dense : data::Layout::csr;
}

template <class Put>
void Encoding::for_each_value(const double* numbers, const int32_t* codes, const Put& put) const {
  for (const Part part : parts_) {
    if (part.levels < 0) {
      put(part.first, *numbers++);
      continue;
    }
    const int32_t code = *codes++;
    if (code >= part.levels) throw run_error("a producer sent a code that is no level");
    if (code >= baseline_) put(part.first + code - baseline_, 1.0);
    if (code >= 0) continue;
    const int32_t count =
        std::min(part.levels - baseline_, layout() == data::Layout::csr ? 1 : INT32_MAX);
    for (int32_t j = 0; j < count; ++j) put(part.first + j, NAN);
  }
}

data::Tensor Encoding::expand(const data::Tensor& numbers, const data::Tensor& codes) const {
  const Bytes converted = numbers.float64_values();
  const int64_t rows = codes.rows;
  const int64_t features = std::ssize(names_);
  const auto visit = [&](int64_t row, const auto& put) {
    for_each_value(converted.as<double>().data() + row * numbers.columns,
                   codes.values.as<int32_t>().data() + row * codes.columns, put);
  };
  constexpr int64_t word = sizeof(double);
  if (layout() == data::Layout::dense) {
    const Buffer values(rows * features * word);
    for (int64_t row = 0; row < rows; ++row) {
      double* out = values.data<double>() + row * features;
      std::fill_n(out, features, 0.0);
      visit(row, [&](int32_t feature, double value) { out[feature] = value; });
    }
    return data::Tensor::dense(data::DType::float64, rows, features, values.share());
  }
  const Buffer values(rows * inputs() * word);
  const Buffer indices(rows * inputs() * word / 2);
  const Buffer offsets((rows + 1) * word);
  int64_t count = offsets.data<int64_t>()[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    visit(row, [&](int32_t feature, double value) {
      indices.data<int32_t>()[count] = feature;
      values.data<double>()[count++] = value;
    });
    offsets.data<int64_t>()[row + 1] = count;
  }
  return data::Tensor::csr(data::DType::float64, features, values.share().slice(0, count * word),
                           indices.share().slice(0, count * word / 2), offsets.share());
}

}  // namespace glmfeed::design
