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

// Calls `visit(reader, row)` at each row of a batch's slice, and notes its line number in the
// batch. `is_row` is false for records that are skipped and not counted.
template <class IsRow, class Visit>
void for_each_row(const TextFile& file, const RecordSyntax& syntax, const data::TextSpan& span,
                  data::Batch& batch, const IsRow& is_row, const Visit& visit) {
  const data::Slice slice = batch.slice;
  RecordReader reader(file, syntax, span.begin, span.line,
                      slice.rows == span.rows ? span.end - span.begin + 1 : mebibyte);
  for (int64_t row = -(span.skip + slice.first_row); row < slice.rows; ++row) {
    do {
      if (!reader.next())
        throw input_error("{}: the file changed after it was indexed", file.name());
    } while (!is_row(reader.record()));
    if (row < 0) continue;
    batch.note_origin(row, reader.line());
    visit(reader, row);
  }
}

}  // namespace glmfeed::producer
