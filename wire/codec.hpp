// Turns messages into frames and back: a msgpack header, then a batch's raw tensors.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "wire/messages.hpp"

namespace glmfeed::wire {

using Frames = std::vector<Bytes>;

Bytes encode(const Hello& hello);
Bytes encode(const Order& order);  // Only the header: a Broadcast's frames must follow it.
// A batch's frames are written to `slot` if they fit. Otherwise they are sent, compressed if that
// is asked for, and else without a copy.
Frames encode(const Answer& answer, Compression compression = Compression::none,
              std::span<std::byte> slot = {});

// The decoders throw an Error that says what is malformed. A decoded batch has been checked against
// its frames, so it is safe to compute on.
Hello decode_hello(const Bytes& frame);
Order decode_order(const Bytes& frame);
// Compressed frames may expand to at most `most_bytes`. `slot_of` returns a lease's slot of shared
// memory, and is called as soon as the lease is known.
struct Unpacking {
  int64_t most_bytes = 0;
  std::function<Bytes(const std::string& run, LeaseId lease)> slot_of;
};
Answer decode_answer(const Frames& frames, const Unpacking& unpacking = {});
// Throws unless the result is what the task asked for.
void check_answer(const Answer& answer, const Task& task, const Job& job);

// The run and lease of an answer, which may be readable when the rest is not.
struct AnswerTag {
  std::string run;
  LeaseId lease = 0;
};
std::optional<AnswerTag> decode_answer_tag(const Frames& frames);

}  // namespace glmfeed::wire
