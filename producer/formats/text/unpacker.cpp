#include "producer/formats/text/unpacker.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/machine.hpp"

namespace glmfeed::producer {
namespace {

constexpr int64_t unpacked_piece_bytes = 256 * kibibyte;
constexpr size_t max_seek_points = 256;  // Each takes about 90 KiB.

}  // namespace

Unpacker::Unpacker(const File& file, std::unique_ptr<ByteStream> stream)
    : file_(file),
      // Room for the text of two typical batches per thread.
      max_recent_(std::clamp<int64_t>(usable_cores(), 2, 16) * 32 * mebibyte /
                  unpacked_piece_bytes),
      stream_(std::move(stream)) {}

Bytes Unpacker::read(int64_t begin, int64_t size) {
  std::vector<Bytes> parts;
  int64_t total = 0;
  for (const std::scoped_lock lock(mutex_); total < size; total += parts.back().size()) {
    const Bytes whole = piece((begin + total) / unpacked_piece_bytes);
    const int64_t skipped = (begin + total) % unpacked_piece_bytes;
    if (skipped >= whole.size()) break;
    parts.push_back(whole.slice(skipped, std::min(size - total, whole.size() - skipped)));
  }
  if (parts.size() == 1) return parts[0];
  const Buffer joined(total);
  char* out = joined.data<char>();
  for (const Bytes& part : parts) out = std::ranges::copy(part.text(), out).out;
  return joined.share();
}

Bytes Unpacker::piece(int64_t number) {
  if (number <= last_ && !recent_.contains(number)) {
    seek_toward(number);
    while (next_ <= std::min(number, last_)) advance();
  }
  return number <= last_ ? recent_.at(number) : Bytes();
}

void Unpacker::seek_toward(int64_t number) {
  const auto after = seek_points_.upper_bound(number);
  const int64_t best = after == seek_points_.begin() ? 0 : std::prev(after)->first;
  if (stream_ && next_ >= best && next_ <= number) return;
  stream_ = best == 0 ? open_unpacked(file_) : std::prev(after)->second->fork();
  next_ = best;
  if (!stream_) throw input_error("{}: the file changed during the run", file_.name());
}

void Unpacker::advance() {
  std::unique_ptr<ByteStream> stream = std::move(stream_);
  const Buffer buffer(unpacked_piece_bytes);
  const int64_t size = stream->read({buffer.data<char>(), unpacked_piece_bytes});
  stream_ = std::move(stream);
  if (size < unpacked_piece_bytes) last_ = next_;
  if (recent_.emplace(next_, buffer.share().slice(0, size)).second) by_age_.push_back(next_);
  if (by_age_.size() > max_recent_) {
    recent_.erase(by_age_.front());
    by_age_.pop_front();
  }
  if (++next_ % spacing_ != 0 || seek_points_.contains(next_)) return;
  if (auto fork = stream_->fork()) seek_points_.emplace(next_, std::move(fork));
  if (seek_points_.size() <= max_seek_points) return;
  spacing_ *= 2;
  std::erase_if(seek_points_, [&](const auto& point) { return point.first % spacing_ != 0; });
}

}  // namespace glmfeed::producer
