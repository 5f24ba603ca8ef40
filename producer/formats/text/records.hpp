// Splits text into records: lines, joined where a quoted cell holds a line break.
#pragma once

#include <cstring>

#include "producer/formats/csv/quotes.hpp"
#include "producer/formats/text/text_file.hpp"

namespace glmfeed::producer {

constexpr int64_t max_record_bytes = 64 * mebibyte;

class RecordReader {
 public:
  // Starts at offset `begin`, which is on line `line`, and reads `piece_bytes` at a time.
  RecordReader(const TextFile& file, const RecordSyntax& syntax, int64_t begin, int64_t line,
               int64_t piece_bytes);

  // Moves to the next record. Returns false at the end, and at a syntax error, which sets `fault`.
  bool try_next() {
    const auto* stop = static_cast<const char*>(std::memchr(at_, '\n', end_ - at_));
    return stop != nullptr && stop <= plain_until_ ? take(stop, 1) : next_slow_path();
  }
  // Like `try_next`, but throws at a syntax error.
  bool next() { return try_next() || (!fault_.empty() && throw_fault()); }

  // The current record in standard form (see `standardize`), without its line end.
  [[nodiscard]] std::string_view record() const { return record_; }
  // The end of the buffer that holds the record. A parser may read ahead up to here.
  [[nodiscard]] const char* readable_end() const {
    return record_.data() == standard_.data() ? record_.data() + record_.size() : end_;
  }
  // The buffered text after the record, and the file offset at which that text ends.
  [[nodiscard]] std::string_view loaded_ahead() const { return {at_, end_}; }
  [[nodiscard]] int64_t loaded_end() const { return end_offset_; }
  [[nodiscard]] int64_t line() const { return line_; }
  // Such as `claims.csv:41`.
  [[nodiscard]] std::string where() const;
  // Where the next record starts.
  [[nodiscard]] int64_t next_offset() const { return end_offset_ - (end_ - at_); }
  [[nodiscard]] int64_t next_line() const { return next_line_; }
  [[nodiscard]] const std::string& fault() const { return fault_; }

 private:
  bool take(const char* stop, int64_t lines) {
    record_ = {at_, static_cast<size_t>(stop - at_)};
    if (record_.ends_with('\r')) record_.remove_suffix(1);
    at_ = stop == end_ ? stop : stop + 1;
    line_ = std::exchange(next_line_, next_line_ + lines);
    return true;
  }
  bool next_slow_path();
  [[nodiscard]] const char* find(char wanted, const char* from, const char* to) const;
  void load();
  [[nodiscard]] bool throw_fault() const;

  const TextFile& file_;
  RecordSyntax syntax_;
  int64_t piece_bytes_;
  Bytes piece_;
  const char* at_ = "";
  const char* end_ = at_;
  const char* plain_until_ = at_;  // Lines up to here are already records in standard form.
  int64_t end_offset_;
  bool is_last_piece_ = false;
  std::string_view record_;
  std::string standard_;  // The current record, if it had to be standardized.
  int64_t line_ = 0;
  int64_t next_line_;
  std::string fault_;
};

}  // namespace glmfeed::producer
