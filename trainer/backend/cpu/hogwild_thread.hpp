// One thread's Hogwild steps.
#pragma once

#include "trainer/backend/cpu/hogwild_kernel.hpp"
#include "trainer/query/problem.hpp"
#include "trainer/query/sparsifier.hpp"

namespace glmfeed::trainer::cpu {

// Column after column.
using SharedCoefficients = std::span<SharedCoefficient>;

// All but dense features are float64, and sparse ones are centred.
struct HogwildBlock {
  data::Tensor x;
  Bytes targets;
  int64_t outputs = 0;
  Bytes weights;
  Bytes offsets;
};

struct HogwildRow {
  const HogwildBlock* block = nullptr;
  int64_t row = 0;
};

class alignas(128) HogwildThread {
 public:
  HogwildThread(const HogwildKernels& kernels, const Query& query, int64_t number);

  // `before` rows of this query come ahead of these. Returns their weight.
  double step_through(const Query& query, SharedCoefficients shared,
                      std::span<const HogwildRow> rows, int64_t before);
  // Adds its samples of the coefficients to `visited`, and returns how many it took.
  int64_t report_visits(Sums& sums);

 private:
  void look(SharedCoefficients shared);
  void step(const Query& query, SharedCoefficients shared, const RowValues& x, HogwildRow row,
            double length);

  HogwildKernels kernels_;
  std::vector<Sparsifier> memories_;  // For each column.
  std::vector<double> values_;        // The features of a dense row.
  std::vector<double> eta_;           // The predictor of each column, and below its row's norm.
  std::vector<double> norms_;
  std::vector<double> visited_;
  int64_t looks_ = 0;
  int64_t values_since_look_ = 0;
};

}  // namespace glmfeed::trainer::cpu
