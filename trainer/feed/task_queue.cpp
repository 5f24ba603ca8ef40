#include "trainer/feed/task_queue.hpp"

#include <algorithm>

namespace glmfeed::trainer {

void TaskQueue::add(Series series) {
  end_ += series.tasks;
  entries_.push_back({std::move(series), end_});
}

void TaskQueue::finish(int64_t task) {
  while (!entries_.empty() && entries_.front().end <= task + 1) entries_.pop_front();
}

const TaskQueue::Entry& TaskQueue::entry_of(int64_t number) const {
  return *std::ranges::upper_bound(entries_, number, {}, &Entry::end);
}

wire::Task TaskQueue::task(int64_t number) const {
  const Entry& entry = entry_of(number);
  return entry.series.task(number - (entry.end - entry.series.tasks));
}

const std::vector<std::shared_ptr<const wire::Broadcast>>& TaskQueue::broadcasts_of(
    int64_t number) const {
  return entry_of(number).series.broadcasts;
}

std::vector<int64_t> TaskQueue::broadcast_ids() const {
  std::vector<int64_t> ids;
  for (const Entry& entry : entries_) {
    for (const auto& broadcast : entry.series.broadcasts) ids.push_back(broadcast->id);
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

}  // namespace glmfeed::trainer
