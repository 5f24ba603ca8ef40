#include "trainer/execute/parameter_server.hpp"

namespace glmfeed::trainer {
namespace {

ParameterServer::Tasks tasks_of(const Schedule& schedule) {
  return {schedule.size, [slice = schedule.slice](int64_t i) { return wire::SumTask{slice(i)}; }};
}

}  // namespace

// Unless the last one still holds.
std::shared_ptr<const wire::Broadcast> ParameterServer::describe_anew(const Query& query) {
  const Bytes text = describe(query, {device_, targets_.codings(), targets_.classes()});
  const auto units = query.sparsity ? query.units : nullptr;
  Description& last = query.sparsity ? sparsified_ : whole_;
  if (!last.broadcast || last.broadcast->frames[0].text() != text.text() ||
      last.centre != query.centre || last.units != units) {
    std::vector<Bytes> frames = vectors_of(query);
    frames.insert(frames.begin(), text);
    last = {std::make_shared<wire::Broadcast>(wire::Broadcast{++broadcasts_, std::move(frames)}),
            query.centre, units};
  }
  return last.broadcast;
}

void ParameterServer::submit(const Query& query, const Tasks& tasks) {
  const std::shared_ptr<const wire::Broadcast> description = describe_anew(query);
  const auto coefficients =
      std::make_shared<wire::Broadcast>(wire::Broadcast{++broadcasts_, coefficient_frames(query)});
  Sums sums = Sums::for_query(query);
  wire::SumTask common{{}, {}, description->id, coefficients->id, std::ssize(query.columns)};
  common.folds = std::ssize(sums.folds);
  for (const std::span<double> vector : sums.vectors()) common.length += std::ssize(vector);
  const auto task = [common, rows = tasks.task](int64_t number) {
    wire::SumTask whole = common;
    const wire::SumTask own = rows(number);
    whole.slice = own.slice;
    whole.share = own.share;
    return whole;
  };
  if (pending_.empty()) feed_.start_sums();
  feed_.add_sums({tasks.count, task, {description, coefficients}});
  pending_.push_back({tasks, std::move(sums)});
}

Sums ParameterServer::collect(const Listener& hear) {
  Pending& oldest = pending_.front();
  for (int64_t number = 0; number < oldest.tasks.count; ++number) {
    const wire::SumTask task = oldest.tasks.task(number);
    const wire::Totals totals = feed_.next_sums(task);
    add_totals(totals, oldest.sums);
    if (totals.has_proportions) targets_.note_proportions();
    hear(task, totals);
  }
  Sums sums = std::move(oldest.sums);
  pending_.pop_front();
  return sums;
}

std::vector<Sums> ParameterServer::evaluate(std::span<const Query> queries,
                                            const Schedule& schedule, const Listener& hear) {
  pending_.clear();
  for (const Query& query : queries) {
    submit(query, tasks_of(schedule));
  }
  std::vector<Sums> sums;
  while (!pending_.empty()) sums.push_back(collect(hear));
  return sums;
}

Sums ParameterServer::resume(const Query& query, const Schedule& rest, Sums sums,
                             const Listener& hear) {
  pending_.clear();
  submit(query, tasks_of(rest));
  sums_so_far() = std::move(sums);
  return collect(hear);
}

}  // namespace glmfeed::trainer
