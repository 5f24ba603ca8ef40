// One thread's sums for the Hessian of a column's working set.
#pragma once

#include "trainer/backend/cpu/accumulator.hpp"
#include "trainer/backend/cpu/picked_features.hpp"

namespace glmfeed::trainer::cpu {

// A request, laid out for the rows. All threads share it.
struct WorkingSetPlan {
  WorkingSetPlan(const Query& query, WorkingSetRequest asked);

  [[nodiscard]] int64_t first_row() const { return request.known / gram_multiple * gram_multiple; }
  [[nodiscard]] int64_t side() const { return gram_side(request.size()); }
  // About how many values a thread's sums hold.
  [[nodiscard]] int64_t values() const { return (side() - first_row() + max_tile_rows) * side(); }

  WorkingSetRequest request;
  PickedFeatures picked;
  std::vector<int32_t> places;  // Each feature's place in the request, or 0 if it has none.
};

// Room for the kernels to pack rows in, which one thread's sums share.
struct GramScratch {
  Aligned<double> exact;
  Aligned<float> rough;
};

class WorkingSetSums {
 public:
  // All three must outlive it.
  WorkingSetSums(const WorkingSetPlan& plan, const Kernels& kernels, GramScratch& scratch);

  // A block of wide data has too few rows for a fast product, so they wait for more.
  template <class T>
  void add_dense(const Tile& x, const double* curvatures) {
    for (int64_t i = 0; i < x.rows; ++i) {
      if (curvatures[i] != 0) plan_.picked.read<T>(x, i, next_row(curvatures[i]));
    }
  }

  // The values are less the centre.
  void add_sparse_row(std::span<const int32_t> features, const double* values, double curvature);

  void multiply_waiting_rows();
  // No rows may be waiting.
  void add_to(ColumnSums& out) const;
  void list_fields(Fields& field);

 private:
  // Where the features of another waiting row go.
  double* next_row(double curvature);

  const WorkingSetPlan& plan_;
  const Kernels& kernels_;
  GramScratch& scratch_;
  Aligned<double> matrix_;  // As for DenseKernels::gram.
  std::vector<double> waiting_;
  std::vector<double> curvatures_;  // One for each waiting row.
  std::vector<std::pair<int32_t, double>> entries_;
};

}  // namespace glmfeed::trainer::cpu
