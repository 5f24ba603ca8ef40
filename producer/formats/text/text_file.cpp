#include "producer/formats/text/text_file.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "base/machine.hpp"
#include "base/text.hpp"
#include "producer/formats/text/streams.hpp"

namespace glmfeed::producer {

// Random access to a file that can only be unpacked from its start.
// Batches are read nearly in order, so one stream serves all threads, and its latest pieces are
// cached for those that lag. Forks of the stream, where possible, are seek points. Thread-safe.
class Unpacker {
 public:
  // The file must outlive the unpacker.
  Unpacker(const File& file, std::unique_ptr<ByteStream> stream)
      : file_(file),
        // Room for the text of two typical batches per thread.
        max_recent_(std::clamp<int64_t>(usable_cores(), 2, 16) * 32 * mebibyte / piece_bytes),
        stream_(std::move(stream)) {}

  // Returns fewer than `size` bytes only at the end of the text.
  Bytes read(int64_t begin, int64_t size) {
    std::vector<Bytes> parts;
    int64_t total = 0;
    for (const std::scoped_lock lock(mutex_); total < size; total += parts.back().size()) {
      const Bytes whole = piece((begin + total) / piece_bytes);
      const int64_t skipped = (begin + total) % piece_bytes;
      if (skipped >= whole.size()) break;
      parts.push_back(whole.slice(skipped, std::min(size - total, whole.size() - skipped)));
    }
    if (parts.size() == 1) return parts[0];
    const Buffer joined(total);
    char* out = joined.data<char>();
    for (const Bytes& part : parts) out = std::ranges::copy(part.text(), out).out;
    return joined.share();
  }

 private:
  Bytes piece(int64_t number) {
    if (number <= last_ && !recent_.contains(number)) {
      seek_toward(number);
      while (next_ <= std::min(number, last_)) advance();
    }
    return number <= last_ ? recent_.at(number) : Bytes();
  }

  void seek_toward(int64_t number) {
    const auto after = seek_points_.upper_bound(number);
    const int64_t best = after == seek_points_.begin() ? 0 : std::prev(after)->first;
    if (stream_ && next_ >= best && next_ <= number) return;
    stream_ = best == 0 ? open_unpacked(file_) : std::prev(after)->second->fork();
    next_ = best;
    if (!stream_) throw input_error("{}: the file changed during the run", file_.name());
  }

  void advance() {
    std::unique_ptr<ByteStream> stream = std::move(stream_);
    const Buffer buffer(piece_bytes);
    const int64_t size = stream->read({buffer.data<char>(), piece_bytes});
    stream_ = std::move(stream);
    if (size < piece_bytes) last_ = next_;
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

  static constexpr int64_t piece_bytes = 256 * kibibyte;
  static constexpr size_t max_seek_points = 256;  // Each takes about 90 KiB.

  const File& file_;
  size_t max_recent_;
  std::mutex mutex_;
  std::unique_ptr<ByteStream> stream_;  // Null after a read has thrown.
  int64_t next_ = 0;                    // The piece that the stream gives next.
  int64_t last_ = max_count;
  std::map<int64_t, Bytes> recent_;
  std::deque<int64_t> by_age_;
  std::map<int64_t, std::unique_ptr<ByteStream>> seek_points_;
  int64_t spacing_ = 8;  // In pieces.
};

TextFile::TextFile(File file) : file_(std::move(file)) {
  if (auto stream = open_unpacked(file_)) {
    unpacker_ = std::make_unique<Unpacker>(file_, std::move(stream));
  }
  const Bytes head = read(0, 4 * kibibyte);
  if (head.text().find('\0') != std::string_view::npos) {
    throw input_error("{}: the file is not text in UTF-8, UTF-16 or Windows-1252", name());
  }
  if (head.text().starts_with(byte_order_mark)) begin_ = std::ssize(byte_order_mark);
}

TextFile::~TextFile() = default;

data::FileEntry TextFile::entry() const {
  return {
      .path = name(), .bytes = file_.size(), .text_begin = begin_, .packed = unpacker_ != nullptr};
}

Bytes TextFile::read(int64_t begin, int64_t size) const {
  return unpacker_ ? unpacker_->read(begin, size) : file_.read(begin, size);
}

int64_t TextFile::measure(const Root& root) const {
  constexpr int64_t step = 256 * kibibyte;
  for (int64_t offset = 0;; offset += step) {
    root.throw_if_stopped();
    if (const int64_t size = read(offset, step).size(); size < step) return offset + size;
  }
}

std::shared_ptr<const TextFile> TextFiles::open(int64_t index) const {
  constexpr size_t most_open = 3;
  File file = files_.open(index);  // Even if cached: opening checks that the file is unchanged.
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(latest_, index, &decltype(latest_)::value_type::first);
  if (found == latest_.end()) {
    latest_.emplace_front(index, std::make_shared<TextFile>(std::move(file)));
    if (latest_.size() > most_open) latest_.pop_back();
  } else {
    latest_.splice(latest_.begin(), latest_, found);
  }
  return latest_.front().second;
}

std::string unpacked_name(std::string_view path) {
  std::string name = lower_case(path);
  for (const std::string_view ending : {".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"}) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

}  // namespace glmfeed::producer
