// Adds to a column file what the data set gives it: partition keys and `na_values`.
#pragma once

#include "data/manifest.hpp"
#include "producer/formats/columnar/column_file.hpp"
#include "producer/formats/table/column_names.hpp"
#include "producer/formats/table/missing_marks.hpp"
#include "producer/storage/memory.hpp"
#include "producer/storage/root.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

// Thread-safe.
class TableFile {
 public:
  // Opens a table in memory, or else a Parquet file. A folder such as year=2024 on its path adds a
  // column, which is opt-in if a path of the data set spells out that folder.
  TableFile(const Root& root, const std::string& path, const data::Dataset& dataset);

  [[nodiscard]] const ColumnNames& header() const { return header_; }
  [[nodiscard]] const ColumnFile::Layout& layout() const { return file_->layout; }
  // Throws if the column's type cannot be read, with any `advice`.
  void check_type(int64_t column, std::string_view advice) const;
  // Opens `cursor` if it is null and the column is stored. Keep it for the column's next read.
  [[nodiscard]] Cells read(int64_t column, int64_t first_row, int64_t rows,
                           std::unique_ptr<ColumnCursor>& cursor) const;
  // The cells as they are stored, also of dates and times.
  [[nodiscard]] data::TextColumn copy(int64_t column, int64_t first_row, int64_t rows) const;

  // Such as `claims.parquet: row 40, column "age"`.
  [[nodiscard]] std::string where(int64_t row, int64_t column) const;

 private:
  // The cells before `na_values` is applied.
  [[nodiscard]] Cells read_unmarked(int64_t column, int64_t first_row, int64_t rows,
                                    std::unique_ptr<ColumnCursor>& cursor) const;

  std::shared_ptr<ColumnFile> file_;  // Its layout also lists the partition keys.
  ColumnNames header_;
  MissingMarks marks_;
};

// The item must outlive the file and its cursors.
std::unique_ptr<ColumnFile> open_memory_table(const std::string& name, const MemoryItem& item);

data::Manifest describe_columns(const data::Dataset& dataset, const std::vector<std::string>& files,
                                const Root& root);

// Returns a tally for each input whose kind or levels are not yet known, in order. Unless `missing`
// is keep, rows that a fit would drop add no level. The other inputs are read to check that, but
// only around a new level.
std::vector<wire::LevelTally> scan_levels(const TableFile& table_file,
                                          const std::vector<data::Input>& inputs,
                                          const wire::TextChunk& rows, data::Missing missing,
                                          const std::stop_token& stop);

}  // namespace glmfeed::producer
