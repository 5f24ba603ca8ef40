// The tasks of a round, to which series of tasks may be added while it runs.
#pragma once

#include <deque>
#include <memory>

#include "trainer/feed/ledger.hpp"

namespace glmfeed::trainer {

struct Series {
  int64_t tasks = 0;
  std::function<wire::Task(int64_t)> task;  // Called on the exchange's thread.
  std::vector<std::shared_ptr<const wire::Broadcast>> broadcasts;  // Those that the tasks name.
};

class TaskQueue {
 public:
  void add(Series series);
  // Forgets the series that end with this task or before it.
  void finish(int64_t task);

  [[nodiscard]] wire::Task task(int64_t number) const;
  [[nodiscard]] const std::vector<std::shared_ptr<const wire::Broadcast>>& broadcasts_of(
      int64_t number) const;
  // The ids of the broadcasts that unfinished series name, in ascending order.
  [[nodiscard]] std::vector<int64_t> broadcast_ids() const;

 private:
  struct Entry {
    Series series;
    int64_t end = 0;
  };

  [[nodiscard]] const Entry& entry_of(int64_t number) const;

  std::deque<Entry> entries_;
  int64_t end_ = 0;
};

}  // namespace glmfeed::trainer
