// Joins the queries of several solvers into one, column by column, so that they share a pass.
#pragma once

#include "trainer/query/query.hpp"

namespace glmfeed::trainer {

// The parts must have the same kind of rows, family, link and centre.
class JointQuery {
 public:
  // If there are folds, each part may choose those that it is summed over.
  explicit JointQuery(std::shared_ptr<const Folds> folds = {}) : folds_(std::move(folds)) {}

  void add(Query part, FoldChoice rows = {});
  Query take_query() { return std::move(query_); }
  // Each part's answer, as if the data held only its rows.
  [[nodiscard]] std::vector<Sums> split(Sums sums) const;

 private:
  struct Part {
    size_t columns = 0;
    FoldChoice rows;
  };

  std::shared_ptr<const Folds> folds_;
  Query query_;
  std::vector<Part> parts_;
};

}  // namespace glmfeed::trainer
