// A history's basis as the matrices that the kernel for events multiplies by.
#pragma once

#include <functional>
#include <vector>

#include "data/manifest.hpp"

namespace glmfeed::trainer::cpu {

struct Band {
  int32_t first = 0;
  int32_t end = 0;
};

// A matrix in panels of a few rows, each with only the band of columns in which they are not all 0.
struct BandedMatrix {
  static constexpr int64_t panel_rows = 4;
  struct Panel {
    Band columns;
    size_t place = 0;  // In `values`, where the band lies column by column.
  };

  BandedMatrix() = default;
  // `bands` has one for each row, outside which `at(row, column)` is 0.
  BandedMatrix(const std::vector<Band>& bands, const std::function<double(int64_t, int64_t)>& at);

  int64_t rows = 0;
  std::vector<Panel> panels;
  std::vector<double> values;
};

struct BandedBasis {
  explicit BandedBasis(const data::Basis& basis);

  int64_t functions;
  const double* values;
  std::vector<Band> functions_at;  // For each lag.
  BandedMatrix by_lag;             // A row for each lag.
  BandedMatrix by_function;
  // A row for each two functions that overlap, with their product at each lag. It has no rows if
  // it would be large.
  BandedMatrix by_pair;
  std::vector<std::pair<int32_t, int32_t>> pairs;  // The later function first.
};

}  // namespace glmfeed::trainer::cpu
