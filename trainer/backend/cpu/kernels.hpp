// The SIMD kernels of the CPU back end, compiled for several instruction sets.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "trainer/backend/cpu/event_kernel.hpp"

namespace glmfeed::trainer::cpu {

// Kernels work in whole vectors and have no tail loops. So every array that they are given, a
// tile's last row included, must be readable and finite up to a multiple of this many elements.
// Coefficients must be 0 in that padding; what sums gather there is to be ignored.
constexpr int64_t padding = 8;

constexpr int64_t padded(int64_t count, int64_t multiple = padding) {
  return (count + multiple - 1) / multiple * multiple;
}

constexpr int64_t max_tile_rows = 256;

constexpr int64_t gram_multiple = 32;

// The side of the matrix that `gram` adds to, for `columns` features and the intercept.
constexpr int64_t gram_side(int64_t columns) { return padded(columns + 1, gram_multiple); }

// Consecutive dense rows. `centre` is subtracted from each as it is read.
struct Tile {
  const void* values = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  const double* centre = nullptr;
  const void* next = values;  // The rows that come next, which the products fetch meanwhile.
};

// Dense rows that may lie anywhere, and need no padding.
struct RowList {
  std::span<const void* const> rows;
  int64_t columns = 0;
  const double* centre = nullptr;
};

// Rows of `width` values each, with their features. The first `in_fours` come in runs of four
// features that follow each other.
struct LocalRows {
  const double* values = nullptr;
  const int32_t* indices = nullptr;
  int64_t rows = 0;
  int64_t width = 0;
  int64_t in_fours = 0;
};

enum class Centring { subtracted, left_out };

// A tile's products with vectors, in the precision P.
template <class P>
struct ProductKernels {
  // out[c][i] = x[i] · coefficients[c], for `count` vectors of coefficients.
  void (*predict)(const Tile& x, int64_t count, const P* const* coefficients, double* const* out);
  // sums[c] += the sum over i of factors[c][i] x[i].
  void (*accumulate)(const Tile& x, int64_t count, const double* const* factors, P* const* sums);
};

struct DenseKernels : ProductKernels<double> {
  // sums += the sum over i of factors[i] x[i]², element by element.
  void (*accumulate_squares)(const Tile& x, const double* factors, double* sums);
  // The lower triangle of `matrix` += the sum over i of curvature[i] z zᵀ, where z is x[i] and
  // then a 1. `scratch` holds max_tile_rows × gram_side elements that are finite. The matrix has
  // only the rows from `first_row` on, which is a multiple of `gram_multiple`.
  void (*gram)(const Tile& x, const double* curvature, double* scratch, double* matrix,
               int64_t first_row);
  void (*rough_gram)(const Tile& x, const double* curvature, float* scratch, double* matrix,
                     int64_t first_row);
  // As `predict` and `accumulate`, and faster from `many_vectors` on. `scratch` is as for `gram`,
  // but `accumulate_many` needs only that of no features.
  void (*predict_many)(const Tile& x, double* scratch, int64_t count,
                       const double* const* coefficients, double* const* out);
  void (*accumulate_many)(const RowList& x, double* scratch, int64_t count,
                          const double* const* factors, double* const* sums);
};

constexpr int64_t many_vectors = 12;

constexpr bool is_plain_poisson(RowRule rule) {
  return rule.is_plain() && rule.likelihood.family == Family::poisson &&
         rule.likelihood.link == Link::log;
}

// What `link` adds up over the rows.
struct LinkSums {
  double loss = 0;
  double slope = 0;
  double curvature = 0;
};

struct LinkRows {
  int64_t rows = 0;
  const double* y = nullptr;
  const double* weights = nullptr;  // Null if they are all 1.
  double intercept = 0;
  double* eta = nullptr;
  double* curvature = nullptr;
  // For Poisson rows, if it is known: the weighted sum of y log y - y, which no predictor changes.
  std::optional<double> shared_loss;
};

// For Hogwild: a coefficient with all that a step needs of its feature, so both cost one cache
// miss. Threads read and write the value as they please, and a step that another overwrites is
// lost.
struct SharedCoefficient {
  std::atomic<double> value;
  float gain = 0;     // What its slope is multiplied by.
  float penalty = 0;  // The gain over the share of the rows that store the feature.
};

struct RowValues {
  const double* values = nullptr;
  int64_t count = 0;
  const int32_t* indices = nullptr;  // Null for a dense row.
};

// The step times each part of the objective's slope.
struct Move {
  double slope = 0;
  double ridge = 0;
  double lasso = 0;

  // A move is gentle if there is no lasso, and no row's weight can make the ridge overshoot 0.
  template <bool gentle>
  [[nodiscard]] double end(double coefficient, double value, const SharedCoefficient& own) const {
    const double penalty = own.penalty;
    const double decay = gentle ? ridge * penalty : std::min(1.0, ridge * penalty);
    coefficient = coefficient - decay * coefficient - slope * value * own.gain;
    return gentle ? coefficient
                  : coefficient - std::clamp(coefficient, -lasso * penalty, lasso * penalty);
  }
};

struct Kernels {
  const char* instruction_set;
  DenseKernels float32;
  // Its `predict` and `accumulate` leave the centre to the caller, which saves a third of their
  // work.
  DenseKernels uncentred_float32;
  // The same two in float32, for early passes. They convert nothing, and take twice the lanes.
  ProductKernels<float> rounded;
  DenseKernels float64;
  // As the dense kernels, for one vector. The matrix gets no 1, and some entries above its
  // diagonal.
  void (*predict_local)(const LocalRows& x, const double* coefficients, double* eta);
  void (*accumulate_local)(const LocalRows& x, const double* factors, double* sums);
  void (*gram_local)(const LocalRows& x, const double* curvatures, double* matrix, int64_t side);
  // Replaces each of `eta` by the slope of the loss at intercept + eta, and writes the curvature.
  LinkSums (*link)(RowRule rule, const LinkRows& rows);
  // The largest |intercept + eta|.
  double (*largest_size)(const double* eta, int64_t rows, double intercept);
  // `eta` starts at the group's first column. `y` has the coded targets of each class.
  void (*softmax)(const SoftmaxGroup& group, int64_t rows, const double* const* y,
                  double* const* eta);
  // Fills in the gains of a tile, which has room for them.
  void (*make_gains)(const BandedBasis& basis, int64_t sources, EventTile& tile);
  // Adds a chunk of events to a tile's sums.
  void (*add_events)(const EventWork& work, const EventTile& tile);
  // For Hogwild. A column starts with the intercept, which these read but do not move. The first
  // gives the row's predictor, and its squared length in the gains.
  std::pair<double, double> (*read_row)(const RowValues& x, const SharedCoefficient* column);
  void (*move)(Move move, const RowValues& x, SharedCoefficient* column);
  void (*move_gently)(Move move, const RowValues& x, SharedCoefficient* column);
};

// The kernels for every instruction set that this processor has, the best first.
std::vector<Kernels> supported_kernels();

}  // namespace glmfeed::trainer::cpu
