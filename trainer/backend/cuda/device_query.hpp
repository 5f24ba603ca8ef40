// A query and its sums in device memory.
#pragma once

#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer::cuda {

// What is summed for a column of a query beside its vectors. The predictor change is a maximum.
enum Scalar { loss_sum, slope_sum, change_maximum, scalar_count };

struct LinkColumn {
  int64_t target = 0;
  Coding coding;
  RowRule rule;
  bool is_predictor_change = false;
};

// Sums each of the first `count` columns of a matrix that lies row by row.
struct FoldWork {
  const double* values = nullptr;
  int64_t rows = 0;
  int64_t stride = 0;
  int64_t count = 0;
  bool are_scalars = false;  // The columns are runs of Scalar, so some take a maximum.
  double* out = nullptr;
};

void fold(const Stream& stream, std::string_view action, const FoldWork& work);

// Vectors have `size()` elements, the intercept's first. The sums of all columns lie side by side,
// and their coefficients `coefficient_stride()` apart.
class DeviceQuery {
 public:
  explicit DeviceQuery(const Stream& stream) : stream_(stream) {}

  // Uploads the query and zeroes the sums. After OutOfMemory it may be called again.
  void load(const Query& query);

  [[nodiscard]] const Query& asked() const { return query_; }
  [[nodiscard]] int64_t size() const { return query_.features() + 1; }
  [[nodiscard]] int64_t count() const { return std::ssize(query_.columns); }
  [[nodiscard]] SumsWanted wanted(int64_t c) const { return query_.columns[c].wanted; }
  [[nodiscard]] bool wants(SumsWanted sums) const { return query_.wants(sums); }
  [[nodiscard]] LinkColumn link_column(int64_t c) const;
  [[nodiscard]] const design::Term* history() const { return query_.design.history(); }
  [[nodiscard]] CurvatureLayout layout(int64_t c) const {
    return {wanted(c), size() - 1, query_.design};
  }

  [[nodiscard]] const double* basis() const { return coefficients(count()); }
  [[nodiscard]] const double* centre() const { return inputs_.data<double>(); }
  [[nodiscard]] int64_t coefficient_stride() const { return padded_count(size()); }
  [[nodiscard]] const double* coefficients(int64_t c) const {
    return centre() + (c + 1) * coefficient_stride();
  }
  [[nodiscard]] double* gradient(int64_t c) const { return sums_.data<double>() + c * size(); }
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
    return has_hessian(wanted(c)) || (history() != nullptr && wanted(c) == SumsWanted::diagonal);
  }
  [[nodiscard]] int64_t vector_values() const {
    return (wants(SumsWanted::diagonal) && history() == nullptr ? 3 : 1) * count() * size();
  }

  const Stream& stream_;
  Query query_;
  bool has_link_sums_ = false;
  Memory inputs_{stream_};
  Memory columns_{stream_};
  Memory sums_{stream_};
  // Positions in `sums_`. The partial sums of the link kernel's thread blocks follow the scalars.
  std::vector<int64_t> matrices_;
  int64_t scalars_ = 0;
};

}  // namespace glmfeed::trainer::cuda
