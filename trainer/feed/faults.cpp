#include "trainer/feed/faults.hpp"

#include <utility>

namespace glmfeed::trainer {
namespace {

// A flood of faults must not become a flood of log lines.
constexpr int64_t max_logged_faults = 10;
// A link that damages this many of one producer's answers in a row is of no use.
constexpr int64_t max_corrupted_answers = 8;

}  // namespace

void Faults::note_strangers(int64_t for_keys, int64_t for_user) {
  stats_.refused = for_keys + for_user;
  if (for_keys == 0 || std::exchange(has_warned_of_keys_, true)) return;
  warn_("a peer was refused: its keys are not on the list, or only one side has [[keys]]");
}

void Faults::on_bad_hello(const Bytes& route, const Error& error, ProducerRegistry& registry) {
  count_malformed("a control message was dropped", error);
  registry.send_to_stranger(route, wire::encode(wire::End{error.what()}));
}

void Faults::on_corrupted_answer(const wire::Frames& frames, ProducerRegistry& registry) {
  const Error error = run_error("its checksum is wrong or absent");
  const wire::LeaseId lease = lease_of(frames);
  const auto claim = ledger_.find(lease);
  if (claim && ++corrupted_[claim->producer] == max_corrupted_answers) {
    return on_bad_answer(frames, error, registry);
  }
  count_malformed("a data message was dropped", error);
  ledger_.corrupted(lease);
}

void Faults::on_bad_answer(const wire::Frames& frames, const Error& error,
                           ProducerRegistry& registry) {
  // An answer for an earlier run may name a slot that this run does not have.
  if (const auto tag = wire::decode_answer_tag(frames); tag && tag->run != run_) {
    ++stats_.duplicates;
    return;
  }
  const auto claim = ledger_.find(lease_of(frames));
  if (!claim) return count_malformed("a data message was dropped", error);
  count_malformed(fmt::format("producer {} was refused", stats_.producers[claim->producer].name),
                  error);
  registry.send(claim->producer, wire::encode(wire::End{error.what()}));
  refused_.insert(claim->producer);
  ledger_.lost(claim->producer, false);
}

bool Faults::tries_again(const wire::Answer& answer, ProducerId producer) {
  const auto* failure = std::get_if<wire::Failure>(&answer.result);
  if (failure == nullptr || failure->fault != Fault::run || !ledger_.failed(answer.lease, now())) {
    return false;
  }
  if (++failures_ <= max_logged_faults) {
    warn_(fmt::format("producer {} failed, so its lease is given again: {}",
                      stats_.producers[producer].name, printable(failure->message, 500)));
  }
  return true;
}

// Returns 0, which no lease has, if the header is unreadable or of another run.
wire::LeaseId Faults::lease_of(const wire::Frames& frames) const {
  const std::optional<wire::AnswerTag> tag = wire::decode_answer_tag(frames);
  return tag && tag->run == run_ ? tag->lease : 0;
}

void Faults::count_malformed(std::string_view what, const Error& error) {
  if (++stats_.malformed <= max_logged_faults) {
    warn_(fmt::format("{}: {}", what, printable(error.what(), 200)));
  }
}

}  // namespace glmfeed::trainer
