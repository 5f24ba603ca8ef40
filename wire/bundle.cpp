#include "wire/bundle.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/serializer.hpp"
#include "wire/framing.hpp"

namespace glmfeed::wire {

Frames bundle(std::span<const Frames> answers) {
  if (answers.size() == 1) return answers.front();
  std::vector<int64_t> counts;
  std::vector<int64_t> sizes;
  Frames frames;
  for (const Frames& answer : answers) {
    counts.push_back(std::ssize(answer));
    frames.insert(frames.end(), answer.begin(), answer.end());
  }
  for (const Bytes& frame : frames) sizes.push_back(frame.size());
  const Bytes layout = Bytes::copy_of(Fields::save([&](Fields& field) {
    field("frames", counts);
    field("sizes", sizes);
  }));
  return {Bytes(), layout, join_frames(frames)};
}

std::vector<Frames> unbundle(Frames message) {
  std::vector<Frames> answers;
  if (message.size() != 3 || message[0].size() > 0) {
    answers.push_back(std::move(message));
    return answers;
  }
  Fields::load(message[1].text(), "a bundle's layout", [&](Fields& map) {
    const auto counts = map.get<std::vector<int64_t>>("frames");
    if (counts.empty() || counts.size() > max_bundled_answers)
      throw run_error("a bundle has {} answers", counts.size());
    const Frames frames = frames_in_slot(message[2], map.get<std::vector<int64_t>>("sizes"));
    auto next = frames.begin();
    for (const int64_t count : counts) {
      if (count < 1 || count > frames.end() - next) throw run_error("a bundle lacks frames");
      answers.emplace_back(next, next + count);
      next += count;
    }
  });
  return answers;
}

}  // namespace glmfeed::wire
