// One thread's sums for a query, and the steps that add a block of rows to them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "trainer/backend/cpu/kernels.hpp"
#include "trainer/glm/query.hpp"
#include "trainer/glm/sparse_centre.hpp"
#include "wire/batch.hpp"

namespace glmfeed::cpu {

// Zeroed elements that start on a cache line, so that no vector straddles two.
template <class T>
class Aligned {
 public:
  Aligned() = default;
  explicit Aligned(int64_t count) : buffer_(count * static_cast<int64_t>(sizeof(T))) {
    std::fill_n(data(), count, T{});
  }
  [[nodiscard]] T* data() const { return buffer_.data<T>(); }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  Buffer buffer_;
};

// A query laid out for the kernels, which all threads share.
struct PreparedQuery {
  explicit PreparedQuery(const Query& query);

  struct Column {
    Terms terms;
    int64_t target;
    Coding coding;
    double intercept;
    Aligned<double> weights;
  };

  // The memory of one Accumulator.
  [[nodiscard]] int64_t accumulator_bytes() const;

  Family family;
  int64_t features;
  Aligned<double> centre;
  SparseCentre sparse_centre;
  std::vector<Column> columns;
  std::vector<const double*> weights;
  Terms most_terms = Terms::reach;
};

class Accumulator {
 public:
  Accumulator(const PreparedQuery& query, const Kernels& kernels);

  void add(const Tensor& x, const Tensor& y);
  void add_to(Sums& sums) const;

 private:
  struct Column {
    LinkSums scalars;
    double reach = 0;
    Aligned<double> gradient;
    Aligned<double> first_row;  // With Terms::diagonal.
    Aligned<double> diagonal;
    Aligned<double> matrix;  // With a Hessian: see DenseKernels::gram.
    // For the rows of the current tile. `eta` turns into the slope.
    Aligned<double> eta{max_tile_rows};
    Aligned<double> curvature{max_tile_rows};
  };

  void add_dense(const Tensor& x, const Tensor& y);
  void add_tile(const Tile& tile, const DenseKernels& kernels, const double* targets,
                int64_t outputs);
  void add_sparse(const Tensor& x, const Tensor& y);
  void add_sparse_rows(const Tensor& x, int64_t first, int64_t rows, size_t c);
  void apply_link(size_t c, int64_t rows, const double* targets, int64_t outputs);

  const PreparedQuery& query_;
  const Kernels& kernels_;
  int64_t rows_ = 0;
  std::vector<Column> columns_;
  std::vector<double*> etas_;
  // The pairs that `accumulate` takes: slopes and gradients, curvatures and first rows.
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  Aligned<double> coded_{max_tile_rows};
  std::vector<double> converted_;
  Aligned<double> panels_;
  Aligned<float> rough_panels_;
};

}  // namespace glmfeed::cpu
