#include "producer/formats/text/records.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace glmfeed::producer {

RecordReader::RecordReader(const TextFile& file, const RecordSyntax& syntax, int64_t begin,
                           int64_t line, int64_t piece_bytes)
    : file_(file),
      syntax_(syntax),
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

bool RecordReader::next_slow_path() {
  // A short lookahead for quotes keeps the scanned text in the CPU cache until it is parsed.
  const int64_t lookahead = syntax_.delimiter == ' ' ? 0 : 16 * kibibyte;
  for (; at_ != end_ || !is_last_piece_; load()) {
    const char* const line_end = find('\n', at_, end_);
    plain_until_ = syntax_.delimiter == '\n'
                       ? end_
                       : find('"', at_, line_end + std::min(lookahead, end_ - line_end));
    RecordEnd found{static_cast<size_t>(line_end - at_)};
    if (plain_until_ < line_end) found = find_record_end({at_, end_}, found.length, syntax_);
    const char* const stop = at_ + found.length;
    const bool is_whole = stop != end_ || is_last_piece_;
    if (is_whole && found.fault.empty()) {
      take(stop, 1 + std::count(line_end, stop, '\n'));
      if (found.is_standard && syntax_.delimiter != ' ') return true;
      plain_until_ = record_.data();
      standardize(record_, syntax_, standard_);
      record_ = standard_;
      return true;
    }
    if (!is_whole && end_ - at_ <= max_record_bytes) continue;
    fault_ = found.fault.empty() || (!is_whole && line_end == end_)
                 ? fmt::format("the line is longer than the limit of {} MiB",
                               max_record_bytes / mebibyte)
                 : found.fault;
    break;
  }
  return false;
}

}  // namespace glmfeed::producer
