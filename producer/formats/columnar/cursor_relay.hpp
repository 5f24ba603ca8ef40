// Hands the cursors of a file from each batch to the next, so that its pages are decoded once.
#pragma once

#include <future>
#include <list>
#include <mutex>

#include "producer/formats/columnar/column_file.hpp"

namespace glmfeed::producer {

// Each column is handed on as soon as it is read, so threads work on consecutive batches side by
// side, a column apart. Thread-safe.
class CursorRelay {
 public:
  using Cursor = std::unique_ptr<ColumnCursor>;

  // The reading of some rows. It takes each column once, and passes it on before it takes another.
  class Leg {
   public:
    Leg() = default;
    Leg(Leg&&) = default;
    // The next leg gets null for what was not passed on.
    ~Leg();

    // Waits for the leg before, if there is one. Null if it left no cursor.
    Cursor take(size_t column) { return before_.empty() ? nullptr : before_[column].get(); }
    void pass_on(size_t column, Cursor cursor);

   private:
    friend class CursorRelay;

    std::vector<std::future<Cursor>> before_;
    std::vector<std::optional<std::promise<Cursor>>> after_;
  };

  // `group_begin` is the first row of the group that holds `first_row`. If `end_row` ends a
  // group, the cursors are of no further use.
  struct Rows {
    int64_t file = 0;
    int64_t group_begin = 0;
    int64_t first_row = 0;
    int64_t end_row = 0;
    bool ends_group = false;
  };

  Leg join(const Rows& rows, size_t columns);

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
