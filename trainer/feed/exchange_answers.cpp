// The exchange's data sockets: receives answers, opens and checks them, and settles their leases.
#include <algorithm>
#include <utility>

#include "base/checksum.hpp"
#include "trainer/feed/exchange.hpp"
#include "wire/bundle.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

// Below this size, handing an answer to another thread costs more than unpacking it.
constexpr int64_t min_bytes_for_unpackers = 32 * kibibyte;
// A producer that has sent this much without its secret is not merely still connecting.
constexpr int64_t notable_unsealed_bytes = 128 * mebibyte;
// A flood of faults must not become a flood of log lines.
constexpr int64_t max_logged_faults = 10;
// A link that damages this many of one producer's answers in a row is of no use.
constexpr int64_t max_corrupted_answers = 8;

}  // namespace

void Exchange::receive(wire::Socket& socket, Unpackers& unpackers) {
  for (int i = 0; i < max_messages; ++i) {
    auto frames = socket.try_receive();
    if (!frames) break;
    const int64_t bytes = wire::size_of(*frames);
    Message message{std::move(*frames), bytes, &socket == listener_.sealed()};
    if (is_slow_to_unpack(message)) {
      unpackers.run([this, message = std::move(message)]() mutable { unpack_aside(message); });
    } else {
      on_message(message);
    }
  }
}

bool Exchange::is_slow_to_unpack(const Message& message) const {
  // A batch that is compressed, or in shared memory, is larger than its message.
  if (are_batches_encoded_ && most_batch_bytes_ >= min_bytes_for_unpackers) return true;
  return (message.is_sealed || job_.checksum) && message.socket_bytes >= min_bytes_for_unpackers;
}

void Exchange::unpack_aside(Message& message) {
  std::exception_ptr failure;
  try {
    on_message(message);
  } catch (...) {
    failure = std::current_exception();
  }
  message = {};  // Frees a dropped answer's memory outside the lock.
  std::unique_lock lock(mutex_);
  if (failure) failure_ = failure;
  // An answer frees no slot, but it may free a producer for a slot that had none.
  const bool must_wake = shared_->must_wake() || !refusals_.empty();
  const bool can_deliver = ledger_.can_deliver();
  lock.unlock();
  if (must_wake) shared_->wakeup.notify();
  if (can_deliver) deliverable_.notify_all();
  changed_.notify_all();
}

void Exchange::on_message(Message& message) {
  using Verdict = wire::Keyring::Verdict;
  const Verdict verdict =
      message.is_sealed ? listener_.keyring().open_message(message.frames) : Verdict::authentic;
  std::vector<wire::Frames> answers;
  try {
    if (verdict == Verdict::forged) throw run_error("it is not authentic");
    if (verdict == Verdict::authentic) answers = wire::unbundle(std::move(message.frames));
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    return count_malformed("a data message was dropped", error);
  }
  if (answers.empty()) {  // It was sealed with a secret that no longer holds.
    const std::scoped_lock lock(mutex_);
    ++stats_.duplicates;
    return;
  }
  int64_t framing_bytes = message.socket_bytes;  // They count with the first answer.
  for (const wire::Frames& frames : answers) framing_bytes -= wire::size_of(frames);
  for (wire::Frames& frames : answers) {
    const int64_t bytes = wire::size_of(frames) + std::exchange(framing_bytes, 0);
    on_answer({std::move(frames), bytes, message.is_sealed});
  }
}

void Exchange::on_answer(Message message) {
  wire::Frames& frames = message.frames;
  if (job_.checksum && !verify_checksum(frames)) {
    const std::scoped_lock lock(mutex_);
    return on_corrupted_answer(frames);
  }
  Bytes mapping;
  const auto slot_of = [&](const std::string& run, wire::LeaseId lease) {
    const std::scoped_lock lock(mutex_);
    SlotPool::Filled filled =
        pool_ && run == job_.run ? pool_->take_back(lease) : SlotPool::Filled();
    mapping = std::move(filled.mapping);
    return std::move(filled.slot);
  };
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    wire::Answer answer =
        wire::decode_answer(frames, {std::max(gibibyte, 4 * most_batch_bytes_), slot_of});
    auto* const batch = std::get_if<data::Batch>(&answer.result);
    if (batch != nullptr && batch->is_shared) batch->mapping = std::move(mapping);
    lock.lock();
    settle(std::move(answer), message);
  } catch (const Error& error) {
    if (!lock) lock.lock();
    on_bad_answer(frames, error);
  }
}

// Queues an answer for delivery, unless it is a duplicate or a failure to retry. Throws if the
// answer does not fit its task.
void Exchange::settle(wire::Answer answer, const Message& message) {
  const auto claim = answer.run == job_.run ? ledger_.find(answer.lease) : std::nullopt;
  if (!claim) {
    ++stats_.duplicates;
    return;
  }
  ProducerStats& producer = stats_.producers[claim->producer];
  const auto* failure = std::get_if<wire::Failure>(&answer.result);
  if (claim->task && !failure) wire::check_answer(answer, task_at(*claim->task), job_);
  const Seconds time = now();
  if (claim->task && failure && failure->fault == Fault::run &&
      ledger_.failed(answer.lease, time)) {
    if (++failures_ > max_logged_faults) return;
    return events_.push_back({fmt::format("producer {} failed, so its lease is given again: {}",
                                          producer.name, printable(failure->message, 500)),
                              true});
  }
  peers_.at(claim->producer).corrupted_answers = 0;
  const std::optional<int64_t> task = ledger_.answered(answer.lease, time);
  if (!task) {
    ++stats_.duplicates;
    return;
  }
  const Seconds making = std::min(answer.seconds, time - claim->granted);
  clock_.add(Stage::producers, making, time);
  clock_.add(Stage::link, time - claim->granted - making, time);
  stats_.add(answer, producer, message.socket_bytes, message.is_sealed);
  note_socket(claim->producer, message);
  if (const auto* totals = std::get_if<wire::Totals>(&answer.result); totals && !totals->is_cached)
    ledger_.not_kept(std::get<wire::SumTask>(task_at(*task)).slice.batch, claim->producer);
  arrived_.emplace(*task, Arrival{std::move(answer), claim->producer, time});
}

// Says once if the sealed socket goes unused by a producer that could use it.
void Exchange::note_socket(ProducerId producer, const Message& message) {
  std::optional<int64_t>& bytes = peers_.at(producer).unsealed_bytes;
  if (message.is_sealed) bytes.reset();
  if (!bytes || (*bytes += message.socket_bytes) < notable_unsealed_bytes ||
      std::exchange(has_noted_unsealed_, true)) {
    return;
  }
  events_.push_back(
      {fmt::format("producer {} cannot reach port {}, so its batches take slower encryption; give "
                   "[[sealed_port]] a port that it can reach",
                   stats_.producers[producer].name, listener_.sealed_port())});
}

// Drops an answer whose checksum is wrong, and leases its task again.
void Exchange::on_corrupted_answer(const wire::Frames& frames) {
  const Error error = run_error("its checksum is wrong or absent");
  const auto tag = wire::decode_answer_tag(frames);
  const wire::LeaseId lease = tag && tag->run == job_.run ? tag->lease : 0;  // No lease has id 0.
  const auto claim = ledger_.find(lease);
  if (claim && ++peers_.at(claim->producer).corrupted_answers == max_corrupted_answers)
    return on_bad_answer(frames, error);
  count_malformed("a data message was dropped", error);
  ledger_.corrupted(lease);
}

// Refuses the producer: one that answers a lease wrongly would do so again, and hold up the run
// for ever.
void Exchange::on_bad_answer(const wire::Frames& frames, const Error& error) {
  const auto tag = wire::decode_answer_tag(frames);
  if (tag && tag->run != job_.run) {  // It may name a slot that this run does not have.
    ++stats_.duplicates;
    return;
  }
  const auto claim = tag ? ledger_.find(tag->lease) : std::nullopt;
  if (!claim) return count_malformed("a data message was dropped", error);
  count_malformed(fmt::format("producer {} was refused", stats_.producers[claim->producer].name),
                  error);
  refusals_.emplace_back(claim->producer, wire::End{error.what()});
  peers_.at(claim->producer).is_refused = true;
  ledger_.lost(claim->producer, false);
}

void Exchange::count_malformed(std::string_view what, const Error& error) {
  if (++stats_.malformed > max_logged_faults) return;
  events_.push_back({fmt::format("{}: {}", what, printable(error.what(), 200)), true});
}

}  // namespace glmfeed::trainer
