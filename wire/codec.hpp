// Turns messages into frames and back: a msgpack header, then a batch's raw tensors.
#pragma once

#include <string>
#include <vector>

#include "wire/bytes.hpp"
#include "wire/messages.hpp"

namespace glmfeed {

using Frames = std::vector<Bytes>;

Bytes encode(const Hello& hello);
Bytes encode(const Order& order);
Frames encode(const Answer& answer);  // Shares the tensors' memory.

// These throw an Error that says what is malformed. A decoded batch has been checked against its
// frames, so it is safe to compute on.
Hello decode_hello(const Bytes& frame);
Order decode_order(const Bytes& frame);
Answer decode_answer(const Frames& frames);

// The run and lease of an answer, which may be readable when the rest is not.
struct AnswerTag {
  std::string run;
  LeaseId lease = 0;
};
std::optional<AnswerTag> decode_answer_tag(const Frames& frames);

}  // namespace glmfeed
