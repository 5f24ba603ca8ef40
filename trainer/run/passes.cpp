#include "trainer/run/passes.hpp"

#include "trainer/run/meter.hpp"

namespace glmfeed {

void Passes::check(const Batch& batch) {
  targets_.check(batch);
  if (batch.weightless > 0 && batch.slice == feed_.catalog()->whole(batch.slice.batch)) {
    weightless_[batch.slice.batch] = batch.weightless;
  }
}

int64_t Passes::rows_weightless() const {
  int64_t total = 0;
  for (const auto& [batch, rows] : weightless_) total += rows;
  return total;
}

void Passes::visit(const Schedule& schedule, int64_t rows,
                   const std::function<void(const Batch&)>& see) {
  Meter meter(rows);
  Progress shown = progress_;
  shown.pass = history_.empty() ? 0 : std::ssize(history_) + 1;
  feed_.sweep(schedule, [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
    check(*batch);
    see(*batch);
    meter.add(*batch, fresh);
    observer_.progress(progress_ = meter.measure(shown, 0));
    return true;
  });
}

void Passes::visit_all(const std::function<void(const Batch&)>& see) {
  visit(all_batches(feed_.catalog()), feed_.catalog()->rows(), see);
}

Sums Passes::evaluate(const Query& query, const Schedule& schedule, int64_t rows) {
  Meter meter(rows);
  Progress shown = progress_;
  shown.pass = query.rows == Rows::all ? std::ssize(history_) + 1 : 0;
  evaluator_.begin(query);
  const auto add = [&](std::shared_ptr<const Batch> batch, bool fresh) {
    // The first pass checks all. After it, only a batch that was made anew could differ.
    if (fresh || history_.empty()) check(*batch);
    meter.add(*batch, fresh);
    evaluator_.add(std::move(batch));
    observer_.progress(meter.measure(shown, passes_left_ - 1));
    return true;
  };
  const auto add_held = [&](const Slice& slice) {
    meter.add(slice);
    evaluator_.add_held(slice);
    observer_.progress(meter.measure(shown, passes_left_ - 1));
  };
  feed_.sweep(schedule, add,
              {[&](const Slice& slice) { return evaluator_.holds(slice); }, add_held});
  Sums sums = evaluator_.finish();
  progress_ = meter.measure(shown, 0);
  return sums;
}

Sums Passes::evaluate_all(const Query& query) {
  const int64_t rows = feed_.catalog()->rows();
  Sums sums = evaluate(query, all_batches(feed_.catalog()), rows);
  const bool is_first = rows_summed_ == 0;
  rows_summed_ = sums.rows;
  weight_ = sums.weight;
  if (is_first && rows_used() < rows) {
    observer_.warn(fmt::format(
        "{} of {} rows have a missing value and are dropped; --missing error names the first",
        rows - rows_used(), rows));
  }
  return sums;
}

void Passes::record(const SolverStatus& status) {
  history_.push_back({status.objective, now() - feed_.started(), progress_.rows_per_second,
                      progress_.bytes_per_second});
  passes_left_ = std::max(status.passes_left, 1.0);
  progress_.objective = status.objective;
  progress_.relative_gap = status.relative_gap;
  observer_.pass_done(progress_);
}

}  // namespace glmfeed
