// Hands a file's column cursors from each batch to the next, so that each page is decoded once.
#pragma once

#include <future>
#include <list>
#include <mutex>

#include "producer/formats/columnar/column_file.hpp"

namespace glmfeed::producer {

// Each cursor is handed on as soon as its column is read, so threads decode consecutive batches as
// a pipeline, one column apart. Thread-safe.
class CursorRelay {
 public:
  using Cursor = std::unique_ptr<ColumnCursor>;

  // One batch's use of the cursors. Take each cursor once, and pass it on before taking another.
  class Turn {
   public:
    Turn() = default;
    Turn(Turn&&) = default;
    // The next turn gets null for each cursor that was not passed on.
    ~Turn();

    // Waits for the previous turn's cursor. Null if there is no such turn, or it left none.
    Cursor take(size_t column) { return before_.empty() ? nullptr : before_[column].get(); }
    void pass_on(size_t column, Cursor cursor);

   private:
    friend class CursorRelay;

    std::vector<std::future<Cursor>> before_;
    std::vector<std::optional<std::promise<Cursor>>> after_;
  };

  // For the rows from `first` to `end` of a file whose row groups end at `group_ends`.
  Turn begin_turn(int64_t file, const std::vector<int64_t>& group_ends, int64_t first, int64_t end,
                  size_t columns);

 private:
  struct Handover {
    int64_t file = 0;
    int64_t row = 0;
    std::vector<std::future<Cursor>> cursors;
  };

  std::mutex mutex_;
  std::list<Handover> waiting_;  // The oldest first.
};

}  // namespace glmfeed::producer
