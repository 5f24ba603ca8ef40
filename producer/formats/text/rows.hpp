// Indexes the rows of a text file, and finds a batch's rows by that index.
#pragma once

#include <stop_token>

#include "producer/formats/text/records.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Indexes the records that start within a chunk, calling `count(reader, segment)` to add up their
// rows and values.
template <class Count>
wire::TextIndex index_records(const TextFile& file, const RecordSyntax& syntax,
                              const wire::TextChunk& chunk, const std::stop_token& stop,
                              const Count& count) {
  // Reading a batch skips from the start of a segment to its first row, so segments are short.
  constexpr int64_t segment_bytes = 64 * kibibyte;
  constexpr int64_t overhang = 4 * kibibyte;
  int64_t offset = chunk.begin;
  if (!chunk.exact) {
    RecordReader lines(file, {}, offset - 1, 0, overhang);
    offset = lines.try_next() ? lines.next_offset() : chunk.end;
  }
  wire::TextIndex index{.begin = offset};
  RecordReader reader(file, syntax, offset, 0,
                      std::min(chunk.end - offset, 8 * mebibyte) + overhang);
  for (bool has_more = true; has_more && offset < chunk.end;) {
    if (stop.stop_requested()) throw run_error("the producer is leaving");
    const int64_t end = std::min(offset + segment_bytes, chunk.end);
    const int64_t line = reader.next_line();
    wire::TextSegment segment;
    while (reader.next_offset() < end && (has_more = reader.try_next())) {
      count(reader, segment);
    }
    segment.bytes = reader.next_offset() - offset;
    segment.lines = reader.next_line() - line;
    offset += segment.bytes;
    if (segment.bytes > 0) index.segments.push_back(segment);
  }
  index.fault = reader.fault();
  return index;
}

// Iterates over the rows of a slice, and notes their line numbers in the batch. `IsRow` returns
// false for records that are skipped and not counted.
template <class IsRow>
class RowCursor {
 public:
  RowCursor(const TextFile& file, const RecordSyntax& syntax, const data::TextSpan& span,
            data::Batch& batch, IsRow is_row)
      : name_(file.name()),
        batch_(batch),
        is_row_(is_row),
        reader_(file, syntax, span.begin, span.line, piece_bytes(span, batch.slice)) {
    for (int64_t i = 0; i < span.skip + batch.slice.first_row; ++i) advance();
  }

  [[nodiscard]] int64_t rows_left() const { return batch_.slice.rows - row_; }

  std::string_view next() {
    advance();
    batch_.note_origin(row_++, reader_.line());
    return reader_.record();
  }

  [[nodiscard]] const char* readable_end() const { return reader_.readable_end(); }
  // The line and `file:line` of the row that `next` returned last.
  [[nodiscard]] int64_t line() const { return reader_.line(); }
  [[nodiscard]] std::string where() const { return reader_.where(); }

 private:
  static int64_t piece_bytes(const data::TextSpan& span, const data::Slice& slice) {
    return slice.rows == span.rows ? span.end - span.begin + 1 : mebibyte;
  }

  void advance() {
    while (reader_.next()) {
      if (is_row_(reader_.record())) return;
    }
    throw input_error("{}: the file changed after it was indexed", name_);
  }

  const std::string& name_;
  data::Batch& batch_;
  IsRow is_row_;
  RecordReader reader_;
  int64_t row_ = 0;
};

}  // namespace glmfeed::producer
