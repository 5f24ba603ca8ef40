#include "trainer/query/joint_query.hpp"

namespace glmfeed::trainer {

void JointQuery::add(Query part, FoldChoice rows) {
  parts_.push_back({part.columns.size(), rows});
  for (QueryColumn& column : part.columns) column.shape = part.rule(column).likelihood.shape;
  if (parts_.size() == 1) {
    query_ = std::move(part);
    query_.folds = {folds_, std::vector(query_.columns.size(), rows)};
    return;
  }
  for (SoftmaxGroup group : part.softmax_groups) {
    group.first += std::ssize(query_.columns);
    query_.softmax_groups.push_back(group);
  }
  std::ranges::move(part.columns, std::back_inserter(query_.columns));
  query_.folds.choices.resize(query_.columns.size(), rows);
  query_.is_for_loss = query_.is_for_loss && part.is_for_loss;
  query_.minibatch.is_difference = false;
}

std::vector<Sums> JointQuery::split(Sums sums) const {
  std::vector<Sums> answers(parts_.size());
  if (sums.columns.empty()) return answers;  // A minibatch whose answer comes late.
  auto next = sums.columns.begin();
  for (size_t i = 0; i < parts_.size(); ++i) {
    Sums& own =
        answers[i] = {sums.folds.empty() ? sums.rows : 0, sums.folds.empty() ? sums.weight : 0};
    own.cross_tables = sums.cross_tables;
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
