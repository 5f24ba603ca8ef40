// Answers queries whose columns choose among folds, on any back end.
//
// Rows are sorted by fold, and the back end gets one fold's rows at a time, with the columns that
// take that fold. A back end that tells folds apart gets all at once, with the rows labelled unless
// it numbers them itself. Columns that ask the same are summed only once.
#pragma once

#include "trainer/query/evaluator.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {

// A query without folds goes to the back end as it is.
class FoldEvaluator final : public Evaluator {
 public:
  // The back end and the catalog must outlive it. `threads` sort the rows, and sum them.
  FoldEvaluator(Evaluator& back_end, const data::Catalog& catalog, int64_t threads)
      : back_end_(back_end), catalog_(catalog), threads_(threads) {}

  [[nodiscard]] std::string description() const override { return back_end_.description(); }
  void begin(const Query& query) override;
  void add(std::shared_ptr<const data::Batch> batch) override;
  [[nodiscard]] bool holds(const data::Slice& slice) const override {
    return passes_rows_on() && back_end_.holds(slice);
  }
  void add_held(const data::Slice& slice) override { back_end_.add_held(slice); }
  void add_minibatch(const data::Minibatch& rows) override {
    passes_rows_on() ? back_end_.add_minibatch(rows) : Evaluator::add_minibatch(rows);
  }
  int64_t list_partial_sums(Fields& field) override {
    return query_ ? 0 : back_end_.list_partial_sums(field);
  }
  Sums finish() override;

 private:
  // A column with its products, or all those of a softmax group.
  struct Unit {
    int64_t first = 0;
    int64_t count = 1;
    std::optional<SoftmaxGroup> group;
    size_t twin = 0;  // The first unit that asks the same, of any folds if rows are sorted.
  };

  static constexpr int32_t all_folds = -1;

  [[nodiscard]] bool passes_rows_on() const { return !query_ || back_end_.numbers_rows(); }
  void find_units(const Query& query);
  void open(const Query& query, int32_t fold);
  void close();
  void flush(const Query& query);

  Evaluator& back_end_;
  const data::Catalog& catalog_;
  int64_t threads_;
  std::optional<Query> query_;
  bool takes_all_folds_ = false;
  std::vector<Unit> units_;
  Sums sums_;
  std::optional<int32_t> open_fold_;
  std::vector<int64_t> places_;  // Each column's position in the open fold's query, or -1.
  std::vector<std::vector<std::shared_ptr<const data::Batch>>> waiting_;  // By fold.
  int64_t waiting_bytes_ = 0;
  int64_t waiting_rows_ = 0;
};

}  // namespace glmfeed::trainer
