// A query and its sums in device memory.
#pragma once

#include "trainer/backend/cuda/kernels.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer::cuda {

// Vectors have `size()` elements, the intercept's first. The sums of all columns lie side by side,
// and their coefficients `coefficient_stride()` apart.
class DeviceQuery {
 public:
  explicit DeviceQuery(const Stream& stream) : stream_(stream) {}

  // Uploads the query and zeroes the sums. After OutOfMemory it may be called again.
  void load(const Query& query);

  [[nodiscard]] bool ties_columns() const { return !groups_.empty(); }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t count() const { return std::ssize(wanted_); }
  [[nodiscard]] SumsWanted wanted(int64_t c) const { return wanted_[c]; }
  [[nodiscard]] bool wants(SumsWanted wanted) const;
  [[nodiscard]] bool wants_hessian() const {
    return wants(SumsWanted::hessian) || wants(SumsWanted::rough_hessian);
  }
  [[nodiscard]] const LinkColumn& link_column(int64_t c) const { return link_columns_[c]; }

  [[nodiscard]] const design::Term* history() const { return design_.history(); }
  [[nodiscard]] CurvatureLayout layout(int64_t c) const { return {wanted_[c], size_ - 1, design_}; }

  [[nodiscard]] const double* basis() const { return coefficients(count()); }
  [[nodiscard]] const double* centre() const { return inputs_.data<double>(); }
  [[nodiscard]] int64_t coefficient_stride() const { return padded_count(size_); }
  [[nodiscard]] const double* coefficients(int64_t c) const {
    return centre() + (c + 1) * coefficient_stride();
  }
  [[nodiscard]] double* gradient(int64_t c) const { return sums_.data<double>() + c * size_; }
  // `first_row` and `diagonal` exist for all columns if any column wants a plain diagonal.
  [[nodiscard]] double* first_row(int64_t c) const { return gradient(count() + c); }
  [[nodiscard]] double* diagonal(int64_t c) const { return gradient(2 * count() + c); }
  // A Hessian, or the blocks of events.
  [[nodiscard]] double* matrix(int64_t c) const { return sums_.data<double>() + matrices_[c]; }
  // Where a strategy leaves a column's scalars at the end, unless it has used `apply_link`.
  [[nodiscard]] double* scalars(int64_t c) const {
    return sums_.data<double>() + scalars_ + c * scalar_count;
  }

  // Turns the predictors in `eta` into slopes, and adds up the loss. In `eta` and `curvature`, each
  // column's `rows` values start `stride` after those before.
  void apply_link(const double* y, int64_t outputs, bool has_row_terms, int64_t rows,
                  int64_t stride, double* eta, double* curvature);
  // Waits for the device.
  void download(Sums& sums) const;

 private:
  [[nodiscard]] bool has_matrix(int64_t c) const {
    return has_hessian(wanted_[c]) || (history() != nullptr && wanted_[c] == SumsWanted::diagonal);
  }
  [[nodiscard]] int64_t vector_values() const {
    return (wants(SumsWanted::diagonal) && history() == nullptr ? 3 : 1) * count() * size_;
  }

  const Stream& stream_;
  std::vector<SoftmaxGroup> groups_;
  int64_t size_ = 0;
  design::Design design_;
  std::vector<SumsWanted> wanted_;
  std::vector<LinkColumn> link_columns_;
  bool has_link_sums_ = false;
  Memory inputs_{stream_};
  Memory columns_{stream_};
  Memory sums_{stream_};
  // Positions in `sums_`. The partial sums of the link kernel's thread blocks follow the scalars.
  std::vector<int64_t> matrices_;
  int64_t scalars_ = 0;
};

}  // namespace glmfeed::trainer::cuda
