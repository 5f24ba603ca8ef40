// A CSV file's header: the names of its columns, and where and how the rows below it are written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "producer/formats/csv/cells.hpp"
#include "producer/formats/table/column_names.hpp"
#include "producer/formats/table/missing_marks.hpp"
#include "producer/formats/text/records.hpp"

namespace glmfeed::producer {

// Detects the delimiter and the header line. The columns that the data set names tell the header
// from any titles above it. Throws if the header looks like a row of data, unless the names come
// from a fitted model.
data::CsvDialect find_dialect(const TextFile& file, const data::Dataset& dataset);

constexpr int64_t tail_bytes = 16 * kibibyte;  // Enough for most footers.

class CsvHeader : public ColumnNames {
 public:
  CsvHeader(const TextFile& file, const data::CsvDialect& dialect, const data::Dataset& dataset);

  [[nodiscard]] const RecordSyntax& syntax() const { return syntax_; }
  // The delimiter in the standardized records that a RecordReader gives.
  [[nodiscard]] char delimiter() const { return syntax_.separator(); }
  [[nodiscard]] const MissingMarks& marks() const { return marks_; }
  // The partition keys, as cells that follow those of each record.
  [[nodiscard]] const std::vector<std::string>& key_cells() const { return key_cells_; }
  // The file's manifest entry, before any footer is measured.
  [[nodiscard]] const data::FileEntry& entry() const { return entry_; }
  // Reads the records below the header.
  [[nodiscard]] RecordReader rows(const TextFile& file, int64_t piece_bytes) const {
    return {file, syntax_, entry_.text_begin, entry_.first_line, piece_bytes};
  }

  // A record's cells as written, without any beyond the header's.
  [[nodiscard]] std::vector<std::string_view> own_cells(std::string_view record) const {
    return cells_of(record, delimiter(), own_columns());
  }
  // False for an empty record, and for a repeat of the header, as in concatenated files. But in a
  // file of one column, an empty line is a row with a missing value.
  [[nodiscard]] bool is_row(std::string_view record) const {
    return has_cells(record) ? record != record_ || !may_repeat_ : own_columns() == 1;
  }
  // Whether a cell of a text column is missing. A quoted "NA" or the like is text, not missing.
  [[nodiscard]] bool is_missing_word(std::string_view cell) const {
    const std::string_view content = cell_content(cell);
    return (is_missing_level(content) && (content.empty() || !is_quoted(trim(cell)))) ||
           marks_.has_text(content);
  }
  // The message for a row with too many or too few cells.
  [[nodiscard]] std::string wrong_count(std::string_view record) const;

  // The manifest entry with its footer: the last `lines` non-empty lines and the empty ones around
  // them. If there may be a footer, this unpacks all of a packed file.
  [[nodiscard]] data::FileEntry measure_footer(const TextFile& file, int64_t lines,
                                               const Root& root) const;
  // Reads the last `most_bytes` of rows before offset `end`.
  [[nodiscard]] Bytes read_tail(const TextFile& file, int64_t end, int64_t most_bytes) const;
  // Removes the last non-empty line from `text`, with the empty lines below it, and returns it.
  std::string_view take_last_row(std::string_view& text) const;

 private:
  void read_names(bool has_row_names);
  void skip_units(RecordReader& reader) const;

  data::FileEntry entry_;
  RecordSyntax syntax_;
  MissingMarks marks_;
  std::string record_;
  std::vector<std::string> key_cells_;
  bool may_repeat_ = false;  // No data row could equal the header, so a repeat is skipped.
};

}  // namespace glmfeed::producer
