#include "trainer/backend/cuda/strategy.hpp"

namespace glmfeed::trainer::cuda {
namespace {

class FusedStrategy final : public Strategy {
 public:
  // The predictor change of column `changes[i]` is measured along with the gradient in
  // `gradients[i]`.
  FusedStrategy(DeviceContext& context, Form form, std::vector<int64_t> gradients,
                std::vector<int64_t> changes)
      : context_(context),
        form_(form),
        gradients_(std::move(gradients)),
        changes_(std::move(changes)),
        shape_(FusedShape::of(form, context.query.size() - 1)),
        gradient_values_(int64_t{context.thread_blocks} * shape_.groups * shape_.padded_features),
        values_(gradient_values_ +
                int64_t{context.thread_blocks} * shape_.tile_rows * scalar_count) {
    work_.features = context.query.size() - 1;
    work_.centre = context.query.centre();
  }

  [[nodiscard]] int64_t scratch_values(const BatchExtent& /*extent*/) const override {
    return values_ * std::ssize(gradients_);
  }

  void add(const DeviceBatch& batch) override {
    if (tiles_ == 0) {
      context_.stream.zero(context_.scratch.data<double>(),
                           scratch_values({}) * static_cast<int64_t>(sizeof(double)));
    }
    work_.outputs = batch.outputs;
    work_.has_row_terms = batch.has_row_terms;
    work_.batches[work_.count++] = {batch.x, batch.y, batch.rows};
    tiles_ += (batch.rows + shape_.tile_rows - 1) / shape_.tile_rows;
    if (work_.count == max_fused_batches) flush();
  }

  void flush() override {
    for (size_t i = 0; work_.count > 0 && i < gradients_.size(); ++i) {
      aim_at(i);
      check(launch_fused(context_.stream.get(), form_, context_.thread_blocks, work_),
            "sum a gradient");
    }
    work_.count = 0;
    work_.first_tile = tiles_;
  }

  void finish() override {
    if (tiles_ == 0) return;
    flush();
    const DeviceQuery& query = context_.query;
    const int64_t thread_blocks = context_.thread_blocks;
    const auto fold = [&](const FoldWork& work) {
      check(launch_fold(context_.stream.get(), work), "add up its lanes");
    };
    const auto fold_scalars = [&](int64_t c) {
      fold({work_.scalars, thread_blocks * shape_.tile_rows, scalar_count, scalar_count, true,
            query.scalars(c)});
    };
    for (size_t i = 0; i < gradients_.size(); ++i) {
      aim_at(i);
      fold({work_.gradients, thread_blocks * shape_.groups, shape_.padded_features, work_.features,
            false, query.gradient(gradients_[i]) + 1});
      fold_scalars(gradients_[i]);
      if (i < changes_.size()) fold_scalars(changes_[i]);
    }
  }

 private:
  void aim_at(size_t i) {
    const DeviceQuery& query = context_.query;
    work_.column = query.link_column(gradients_[i]);
    work_.coefficients = query.coefficients(gradients_[i]);
    work_.step = i < changes_.size() ? query.coefficients(changes_[i]) : work_.coefficients;
    work_.gradients = context_.scratch.data<double>() + i * values_;
    work_.scalars = work_.gradients + gradient_values_;
  }

  DeviceContext& context_;
  Form form_;
  std::vector<int64_t> gradients_;
  std::vector<int64_t> changes_;
  FusedShape shape_;
  int64_t gradient_values_;  // The thread blocks' sums for one gradient,
  int64_t values_;           // and with their scalars.
  int64_t tiles_ = 0;
  FusedWork work_;
};

}  // namespace

std::unique_ptr<Strategy> try_fused_strategy(DeviceContext& context, Form form) {
  const DeviceQuery& query = context.query;
  if (form == Form::sparse || query.size() - 1 > max_fused_features || query.ties_columns()) {
    return nullptr;
  }
  std::vector<int64_t> gradients;
  std::vector<int64_t> changes;
  for (int64_t c = 0; c < query.count(); ++c) {
    if (query.wanted(c) > SumsWanted::gradient) return nullptr;
    (query.wanted(c) == SumsWanted::gradient ? gradients : changes).push_back(c);
  }
  if (std::ssize(gradients) > max_fused_gradients || changes.size() > gradients.size())
    return nullptr;
  return std::make_unique<FusedStrategy>(context, form, std::move(gradients), std::move(changes));
}

}  // namespace glmfeed::trainer::cuda
