// Adds to a column file what the data set gives it: partition keys and `na_values`.
#pragma once

#include "data/manifest.hpp"
#include "producer/formats/columnar/column_file.hpp"
#include "producer/formats/table/column_names.hpp"
#include "producer/formats/table/missing_marks.hpp"
#include "producer/storage/memory.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// Thread-safe.
class TableFile {
 public:
  // Opens a table in memory, or else a Parquet file. A folder such as year=2024 on its path adds a
  // column, which is opt-in if one of the `named` paths spells out that folder.
  TableFile(const Root& root, const std::string& path, const std::vector<std::string>& named,
            const std::vector<std::string>& na_values);

  [[nodiscard]] const ColumnNames& header() const { return header_; }
  [[nodiscard]] const ColumnFile::Layout& layout() const { return file_->layout; }
  // Throws if the column's type cannot be read, with any `advice`.
  void check_type(int64_t column, std::string_view advice) const;
  [[nodiscard]] std::unique_ptr<ColumnCursor> open(int64_t column) const;
  // Such as `claims.parquet: row 40, column "age"`.
  [[nodiscard]] std::string where(int64_t row, int64_t column) const;

 private:
  std::shared_ptr<ColumnFile> file_;  // Its layout also lists the partition keys.
  ColumnNames header_;
  MissingMarks marks_;
};

// The item must outlive the file and its cursors.
std::unique_ptr<ColumnFile> open_memory_table(const std::string& name, const MemoryItem& item);

data::Manifest describe_columns(const data::Dataset& dataset, const std::vector<std::string>& files,
                                const Root& root);

}  // namespace glmfeed::producer
