// Answers a query for a few gradients of dense rows, with one launch for each in a group.
#include <utility>

#include "trainer/backend/cuda/strategy.hpp"
#include "trainer/backend/device/cuda_limits.hpp"

namespace glmfeed::trainer::cuda {
namespace {

class FusedStrategy final : public Strategy {
 public:
  // The predictor change of column `changes[i]` is measured along with `gradients[i]`.
  FusedStrategy(DeviceContext& context, const Query& query, Form form,
                std::vector<size_t> gradients, std::vector<size_t> changes)
      : context_(context),
        dtype_(form.dtype),
        is_float32_(context.rounds(query) && form.dtype == data::DType::float32),
        gradients_(std::move(gradients)),
        changes_(std::move(changes)),
        stride_(fused_scalars + query.features()),
        first_sum_(fault_sums + std::ssize(query.columns)) {
    for (const double centre : query.centre)
      centre_errors_.push_back(is_float32_ ? static_cast<float>(centre) - centre : 0);
    FusedWork work{.dtype = form.dtype,
                   .is_float32 = is_float32_,
                   .has_row_terms = form.has_row_terms,
                   .features = static_cast<int32_t>(query.features()),
                   .centre = put(query.centre),
                   .share_stride = stride_ * std::ssize(gradients_)};
    for (size_t i = 0; i < gradients_.size(); ++i) {
      work.column = link_column(query, gradients_[i]);
      std::tie(work.intercept, work.coefficients) = put_column(query.columns[gradients_[i]]);
      std::tie(work.step_intercept, work.step) = i < changes_.size()
                                                     ? put_column(query.columns[changes_[i]])
                                                     : std::pair{work.intercept, work.coefficients};
      works_.push_back(work);
    }
  }

  [[nodiscard]] int64_t sum_count() const override { return first_sum_ + works_[0].share_stride; }

  void add(const RowGroup& group, double* sums) override {
    constexpr int64_t least_block_rows = 64;
    const RangeList list = context_.send(group.runs);
    const int64_t shares =
        std::clamp<int64_t>(list.rows / least_block_rows, 1, context_.thread_blocks);
    const int64_t share_stride = works_[0].share_stride;
    auto* const scratch = context_.scratch.reserve<double>(context_.thread_blocks * share_stride);
    context_.stream.zero(scratch + used_shares_ * share_stride,
                         (shares - used_shares_) * share_stride);
    used_shares_ = std::max(used_shares_, shares);
    for (size_t i = 0; i < works_.size(); ++i) {
      FusedWork& work = works_[i];
      work.ranges = list;
      work.change = i < changes_.size() ? sums + fault_sums + changes_[i] : nullptr;
      work.shares = shares;
      work.out = scratch + i * stride_;
      sum_fused(context_.stream, work);
    }
  }

  void complete(double* sums) override {
    add_shares(context_.stream, context_.scratch.data<double>(), std::exchange(used_shares_, 0),
               works_[0].share_stride, sums + first_sum_);
  }

  void unpack(std::span<const double> sums, Sums& out) const override {
    for (ColumnSums& column : out.columns) column.is_rounded = is_float32_;
    out.weight += sums[first_sum_ + fused_weight];
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const std::span<const double> own = sums.subspan(first_sum_ + i * stride_);
      ColumnSums& column = out.columns[gradients_[i]];
      column.loss += own[fused_loss];
      column.gradient[0] += own[fused_slope];
      for (size_t j = 0; j < centre_errors_.size(); ++j) {
        column.gradient[j + 1] +=
            own[fused_scalars + j] + (is_float32_ ? centre_errors_[j] * own[fused_slope] : 0);
      }
    }
  }

 private:
  const void* put(std::span<const double> values) {
    const std::vector<double> ordered = in_fused_order(values, dtype_);
    Tables& tables = context_.query_tables;
    if (is_float32_) return tables.put(std::vector<float>(ordered.begin(), ordered.end()));
    return tables.put(ordered);
  }

  // The intercept, which makes up for the rounding of the centre, and the other coefficients.
  std::pair<double, const void*> put_column(const QueryColumn& column) {
    const std::span<const double> slopes = std::span(column.coefficients).subspan(1);
    double intercept = column.coefficients[0];
    for (size_t j = 0; j < slopes.size() && is_float32_; ++j)
      intercept += centre_errors_[j] * slopes[j];
    return {intercept, put(slopes)};
  }

  DeviceContext& context_;
  data::DType dtype_;
  bool is_float32_;
  std::vector<size_t> gradients_;
  std::vector<size_t> changes_;
  int64_t stride_;  // From the sums of one gradient to those of the next.
  int64_t first_sum_;
  int64_t used_shares_ = 0;            // They stay in the scratch until `complete`.
  std::vector<double> centre_errors_;  // What rounding adds to the centre.
  std::vector<FusedWork> works_;
};

}  // namespace

std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, const Query& query,
                                             Form form) {
  const bool is_stored_as_read =
      form.layout == data::Layout::dense && !query.design.is_derived() &&
      (form.dtype == data::DType::float32 || form.dtype == data::DType::float64);
  if (!is_stored_as_read || query.features() == 0 || query.features() > max_fused_features ||
      query.rows == Rows::minibatch || !query.softmax_groups.empty() || query.folds.tells_apart() ||
      query.has_replicates() || query.has_working_sets()) {
    return nullptr;
  }
  std::vector<size_t> gradients;
  std::vector<size_t> changes;
  for (size_t c = 0; c < query.columns.size(); ++c) {
    const SumsWanted wanted = query.columns[c].wanted;
    if (wanted > SumsWanted::gradient) return nullptr;
    (wanted == SumsWanted::gradient ? gradients : changes).push_back(c);
  }
  if (gradients.empty() || std::ssize(gradients) > max_fused_gradients ||
      changes.size() > gradients.size()) {
    return nullptr;
  }
  return std::make_unique<FusedStrategy>(context, query, form, std::move(gradients),
                                         std::move(changes));
}

}  // namespace glmfeed::trainer::cuda
