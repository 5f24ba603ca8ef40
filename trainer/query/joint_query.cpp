#include "trainer/query/joint_query.hpp"

namespace glmfeed::trainer {

void JointQuery::add(Query part, FoldChoice rows) {
  parts_.push_back({part.columns.size(), rows});
  for (QueryColumn& column : part.columns) {
    column.shape = part.rule(column).likelihood.shape;
    column.folds = rows;
  }
  if (parts_.size() == 1) {
    query_ = std::move(part);
    query_.folds = folds_;
    return;
  }
  for (SoftmaxGroup group : part.groups) {
    group.first += std::ssize(query_.columns);
    query_.groups.push_back(group);
  }
  std::ranges::move(part.columns, std::back_inserter(query_.columns));
  query_.is_for_loss = query_.is_for_loss && part.is_for_loss;
  query_.is_difference = false;
}

std::vector<Sums> JointQuery::split(Sums sums) const {
  std::vector<Sums> answers(parts_.size());
  if (sums.columns.empty()) return answers;  // A minibatch whose answer comes late.
  auto next = sums.columns.begin();
  for (size_t i = 0; i < parts_.size(); ++i) {
    Sums& own =
        answers[i] = {sums.folds.empty() ? sums.rows : 0, sums.folds.empty() ? sums.weight : 0};
    for (int32_t fold = 0; fold < std::ssize(sums.folds); ++fold) {
      if (!parts_[i].rows.takes(fold)) continue;
      own.rows += sums.folds[fold].rows;
      own.weight += sums.folds[fold].weight;
    }
    while (own.columns.size() < parts_[i].columns) own.columns.push_back(std::move(*next++));
  }
  return answers;
}

}  // namespace glmfeed::trainer
