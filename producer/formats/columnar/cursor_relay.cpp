#include "producer/formats/columnar/cursor_relay.hpp"

#include <algorithm>

namespace glmfeed::producer {
namespace {

// A handover holds a decoded page of every column. Leases cover only a few row groups at a time.
constexpr size_t most_handovers = 4;

}  // namespace

CursorRelay::Turn::~Turn() {
  for (auto& promise : after_) {
    if (promise) promise->set_value(nullptr);
  }
}

void CursorRelay::Turn::pass_on(size_t column, Cursor cursor) {
  if (after_.empty()) return;
  after_[column]->set_value(std::move(cursor));
  after_[column].reset();
}

CursorRelay::Turn CursorRelay::begin_turn(int64_t file, const std::vector<int64_t>& group_ends,
                                          int64_t first, int64_t end, size_t columns) {
  Turn turn;
  if (group_ends.empty()) return turn;
  const auto group = std::ranges::upper_bound(group_ends, first);
  const int64_t group_begin = group == group_ends.begin() ? 0 : group[-1];
  const std::scoped_lock lock(mutex_);
  auto nearest = waiting_.end();
  for (auto other = waiting_.begin(); other != waiting_.end(); ++other) {
    const bool leads_here = other->file == file && other->row > group_begin && other->row <= first;
    if (leads_here && (nearest == waiting_.end() || other->row > nearest->row)) nearest = other;
  }
  if (nearest != waiting_.end()) {
    turn.before_ = std::move(nearest->cursors);
    waiting_.erase(nearest);
  }
  if (std::ranges::binary_search(group_ends, end)) return turn;  // No later batch can use them.
  Handover& own = waiting_.emplace_back(Handover{file, end});
  turn.after_.resize(columns);
  for (auto& promise : turn.after_) own.cursors.push_back(promise.emplace().get_future());
  if (waiting_.size() > most_handovers) waiting_.pop_front();
  return turn;
}

}  // namespace glmfeed::producer
