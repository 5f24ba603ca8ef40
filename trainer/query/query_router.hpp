// Answers any query, by the evaluator that its kind needs in front of a back end.
#pragma once

#include "trainer/query/fold_evaluator.hpp"
#include "trainer/query/replicate_evaluator.hpp"
#include "trainer/query/tally_evaluator.hpp"

namespace glmfeed::trainer {

class QueryRouter final : public Evaluator {
 public:
  // The back end and the catalog must outlive it.
  QueryRouter(Evaluator& back_end, const data::Catalog& catalog, int64_t threads)
      : back_end_(back_end),
        catalog_(catalog),
        folds_(back_end, catalog, threads),
        replicates_(back_end, catalog),
        tally_(threads) {}

  [[nodiscard]] std::string description() const override { return folds_.description(); }
  void begin(const Query& query) override {
    if (query.has_replicates() && back_end_.numbers_rows()) {
      Query numbered = query;
      numbered.catalog = &catalog_;
      chosen_ = &back_end_;
      return back_end_.begin(numbered);
    }
    chosen_ = &folds_;
    if (query.has_replicates()) chosen_ = &replicates_;
    if (query.tally) chosen_ = &tally_;
    chosen_->begin(query);
  }
  void add(std::shared_ptr<const data::Batch> batch) override { chosen_->add(std::move(batch)); }
  [[nodiscard]] bool holds(const data::Slice& slice) const override {
    return chosen_->holds(slice);
  }
  void add_held(const data::Slice& slice) override { chosen_->add_held(slice); }
  void add_minibatch(const data::Minibatch& rows) override { chosen_->add_minibatch(rows); }
  int64_t list_partial_sums(Fields& field) override { return chosen_->list_partial_sums(field); }
  Sums finish() override { return chosen_->finish(); }

 private:
  Evaluator& back_end_;
  const data::Catalog& catalog_;
  FoldEvaluator folds_;
  ReplicateEvaluator replicates_;
  TallyEvaluator tally_;
  Evaluator* chosen_ = &folds_;
};

}  // namespace glmfeed::trainer
