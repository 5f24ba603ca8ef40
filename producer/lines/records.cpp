#include "producer/lines/records.hpp"

#include <algorithm>

#include "wire/error.hpp"

namespace glmfeed {

RecordReader::RecordReader(const TextFile& file, char delimiter, int64_t begin, int64_t line,
                           int64_t piece_bytes)
    : file_(file),
      delimiter_(delimiter),
      piece_bytes_(std::clamp<int64_t>(piece_bytes, 1, max_record_bytes / 2)),
      end_offset_(begin),
      next_line_(line) {}

std::string RecordReader::where() const { return fmt::format("{}:{}", file_.name(), line_); }

bool RecordReader::throw_fault() const {
  throw input_error("{}:{}: {}", file_.name(), next_line_, fault_);
}

const char* RecordReader::find(char wanted, const char* from, const char* to) const {
  const void* found = std::memchr(from, wanted, std::min(to, end_) - from);
  return found == nullptr ? to : static_cast<const char*>(found);
}

// Only a quote at the start of a cell opens it, as in 5" disks. Returns null if one stays open.
const char* RecordReader::end_of_record(const char* line_end) const {
  for (const char* at = at_; (at = find('"', at, line_end)) != line_end;) {
    const char* before = at++;
    while (before != at_ && before[-1] == ' ') --before;
    if (before != at_ && before[-1] != delimiter_) continue;
    for (bool is_open = true; is_open; at += is_open ? 1 : 0) {
      if ((at = find('"', at, end_)) == end_) return nullptr;
      is_open = ++at != end_ && *at == '"';
    }
    if (at > line_end) line_end = find('\n', at, end_);
  }
  return line_end;
}

void RecordReader::load() {
  const int64_t begin = next_offset();
  const int64_t size = std::min(std::max(piece_bytes_, 2 * (end_ - at_)), max_record_bytes + 1);
  piece_ = {};
  piece_ = file_.read(begin, size);
  plain_until_ = at_ = piece_.size() > 0 ? piece_.text().data() : "";
  end_ = at_ + piece_.size();
  end_offset_ = begin + piece_.size();
  is_last_piece_ = piece_.size() < size;
}

bool RecordReader::next_with_care() {
  // Looking only a little ahead for quotes leaves that text in the cache.
  constexpr int64_t lookahead = 16 * kibibyte;
  for (; at_ != end_ || !is_last_piece_; load()) {
    const char* const line_end = find('\n', at_, end_);
    plain_until_ = delimiter_ == no_quoting
                       ? end_
                       : find('"', at_, line_end + std::min(lookahead, end_ - line_end));
    const char* const stop = plain_until_ >= line_end ? line_end : end_of_record(line_end);
    if (stop != nullptr && (stop != end_ || is_last_piece_)) {
      return take(stop, 1 + std::count(line_end, stop, '\n'));
    }
    if (!is_last_piece_ && end_ - at_ <= max_record_bytes) continue;
    fault_ = is_last_piece_ || line_end != end_
                 ? "a quote is not closed"
                 : fmt::format("the line is longer than the limit of {} MiB",
                               max_record_bytes / mebibyte);
    break;
  }
  return false;
}

}  // namespace glmfeed
