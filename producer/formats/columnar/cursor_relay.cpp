#include "producer/formats/columnar/cursor_relay.hpp"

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

CursorRelay::Turn CursorRelay::begin_turn(const Rows& rows, size_t columns) {
  Turn turn;
  const std::scoped_lock lock(mutex_);
  auto nearest = waiting_.end();
  for (auto other = waiting_.begin(); other != waiting_.end(); ++other) {
    const bool leads_here =
        other->file == rows.file && other->row > rows.group_begin && other->row <= rows.first_row;
    if (leads_here && (nearest == waiting_.end() || other->row > nearest->row)) nearest = other;
  }
  if (nearest != waiting_.end()) {
    turn.before_ = std::move(nearest->cursors);
    waiting_.erase(nearest);
  }
  if (rows.ends_group) return turn;
  Handover& own = waiting_.emplace_back(Handover{rows.file, rows.end_row});
  turn.after_.resize(columns);
  for (auto& promise : turn.after_) own.cursors.push_back(promise.emplace().get_future());
  if (waiting_.size() > most_handovers) waiting_.pop_front();
  return turn;
}

}  // namespace glmfeed::producer
