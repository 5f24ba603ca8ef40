// Answers the queries that have a TallyRequest. It works on the host, whatever the back end.
#pragma once

#include <optional>

#include "trainer/query/bin_finder.hpp"
#include "trainer/query/evaluator.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {

// A block's rows under each column of a query, row by row and then column by column. The columns of
// a multinomial model are its classes.
struct RowMeans {
  RowMeans(const Query& query, const RowPredictor& predictor, const data::Schema& schema,
           const data::Block& block);

  std::vector<double> means;
  std::vector<double> exposures;  // One for each row: what its offsets multiply the mean by, or 1.
};

// The number of threads changes no bit of the sums.
class TallyEvaluator final : public Evaluator {
 public:
  explicit TallyEvaluator(int64_t threads) : threads_(threads) {}

  [[nodiscard]] std::string description() const override { return "cpu"; }
  void begin(const Query& query) override;
  void add(std::shared_ptr<const data::Batch> batch) override;
  Sums finish() override;

 private:
  struct BlockRows;

  [[nodiscard]] BlockRows read(const data::Schema& schema, const data::Block& block) const;
  void add_to_axis(const BlockRows& rows, size_t column, size_t axis);
  void add_to_rates(const BlockRows& rows, size_t column);

  int64_t threads_;
  Query query_;
  std::optional<RowPredictor> predictor_;
  std::vector<BinFinder> rate_bins_;  // By column.
  std::vector<BinFinder> axis_bins_;
  Sums sums_;
};

}  // namespace glmfeed::trainer
