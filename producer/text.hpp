// What the text formats share: lines, numbers, the index pass and finding a batch's rows.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "producer/file.hpp"
#include "wire/messages.hpp"

namespace glmfeed {

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);

// Text from a file, shortened and made safe to print, in quotes.
std::string in_quotes(std::string_view text);

// The number that is all of `text`.
std::optional<double> parse_number(std::string_view text);

// The offset after any UTF-8 byte-order mark. Throws for a file that is not lines of plain text.
int64_t start_of_text(const File& file);

// Removes the first line from `text`, and returns it without its line end.
inline std::string_view take_line(std::string_view& text) {
  const size_t length = std::min(text.find('\n'), text.size());
  std::string_view line = text.substr(0, length);
  text.remove_prefix(std::min(length + 1, text.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// The lines that start within a chunk. `entry` says where the file's rows begin.
Bytes read_chunk_lines(const File& file, const FileEntry& entry, const TextChunk& chunk);

// Cuts whole lines into segments, calling `count(line, segment)` to add up their rows and values.
template <class Count>
std::vector<TextSegment> index_lines(std::string_view text, const Count& count) {
  // A batch starts at a segment and skips to its first row, so this bounds the skipping.
  constexpr int64_t segment_bytes = 64 * kibibyte;
  std::vector<TextSegment> segments;
  while (!text.empty()) {
    TextSegment& segment = segments.emplace_back();
    const int64_t before = std::ssize(text);
    while (!text.empty() && segment.bytes < segment_bytes) {
      count(take_line(text), segment);
      ++segment.lines;
      segment.bytes = before - std::ssize(text);
    }
  }
  return segments;
}

// Walks the rows of a slice and notes their lines in the batch. `IsRow` tells a row from a line
// that is skipped uncounted.
template <class IsRow>
class RowCursor {
 public:
  RowCursor(const File& file, const TextSpan& span, Batch& batch, IsRow is_row)
      : file_(file),
        batch_(batch),
        is_row_(is_row),
        bytes_(file.read(span.begin, span.end - span.begin)),
        text_(bytes_.text()),
        line_(span.line - 1) {
    for (int64_t i = 0; i < span.skip + batch.slice.first_row; ++i) advance();
  }

  [[nodiscard]] int64_t rows_left() const { return batch_.slice.rows - row_; }

  std::string_view next() {
    const std::string_view row = advance();
    batch_.note_origin(row_++, line_);
    return row;
  }

  // `file:line` of the row that `next` returned last.
  [[nodiscard]] std::string where() const { return fmt::format("{}:{}", file_.name(), line_); }

 private:
  std::string_view advance() {
    while (!text_.empty()) {
      const std::string_view line = take_line(text_);
      ++line_;
      if (is_row_(line)) return line;
    }
    throw input_error("{}: the file changed after it was indexed", file_.name());
  }

  const File& file_;
  Batch& batch_;
  IsRow is_row_;
  Bytes bytes_;
  std::string_view text_;
  int64_t line_;
  int64_t row_ = 0;
};

}  // namespace glmfeed
