#include "trainer/backend/device/guarded_evaluator.hpp"

#include <algorithm>

#include "trainer/query/evaluator.hpp"

namespace glmfeed::trainer {
namespace {

class GuardedEvaluator final : public Evaluator {
 public:
  GuardedEvaluator(Gpu gpu, const CudaSettings& settings, const FitKind& kind, Relief relief)
      : gpu_(std::move(gpu)),
        kind_(kind),
        relief_(std::move(relief)),
        back_end_(gpu_.make_evaluator(settings)) {}

  [[nodiscard]] std::string description() const override { return back_end_->description(); }

  void begin(const Query& query) override {
    guard([&] {
      if (!is_relieved_) check_once(QuerySort::of(query));
      back_end_->begin(query);
    });
  }
  void add(std::shared_ptr<const data::Batch> batch) override {
    guard([&] { back_end_->add(std::move(batch)); });
  }
  [[nodiscard]] bool holds(const data::Slice& slice) const override {
    return back_end_->holds(slice);
  }
  void add_held(const data::Slice& slice) override {
    guard([&] { back_end_->add_held(slice); });
  }
  void add_minibatch(const data::Minibatch& rows) override {
    guard([&] { back_end_->add_minibatch(rows); });
  }
  int64_t list_partial_sums(Fields& field) override { return back_end_->list_partial_sums(field); }
  Sums finish() override {
    Sums sums;
    guard([&] { sums = back_end_->finish(); });
    return sums;
  }

 private:
  void check_once(const QuerySort& sort) {
    if (std::ranges::count(checked_, sort) > 0) return;
    const auto make = [&] { return gpu_.make_evaluator({.slots = 1}); };
    if (const auto fault = check_against_reference(make, kind_, {sort})) {
      throw run_error("{} failed its check: {}", gpu_.card.name, *fault);
    }
    checked_.push_back(sort);
  }

  void guard(const auto& call) {
    try {
      call();
    } catch (const Error& error) {
      if (is_relieved_ || error.fault() == Fault::input) throw;
      back_end_ = relief_(error.what());
      is_relieved_ = true;
      throw BackEndReplaced(error.what());
    }
  }

  Gpu gpu_;
  FitKind kind_;
  Relief relief_;
  std::unique_ptr<Evaluator> back_end_;
  std::vector<QuerySort> checked_;
  bool is_relieved_ = false;
};

}  // namespace

std::unique_ptr<Evaluator> make_guarded_evaluator(const Gpu& gpu, const CudaSettings& settings,
                                                  const FitKind& kind, Relief relief) {
  return std::make_unique<GuardedEvaluator>(gpu, settings, kind, std::move(relief));
}

}  // namespace glmfeed::trainer
