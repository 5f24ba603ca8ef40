// Finds a CSV file's delimiter and header among its first rows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "producer/csv/cells.hpp"
#include "producer/lines/records.hpp"
#include "producer/table/column_names.hpp"

namespace glmfeed {

constexpr int64_t max_csv_columns = 1'000'000;

class CsvHeader : public ColumnNames {
 public:
  // The names that the caller expects tell the header from any titles above it.
  CsvHeader(const TextFile& file, const CsvOptions& options,
            const std::vector<std::string>& expected);

  [[nodiscard]] char delimiter() const { return delimiter_; }
  [[nodiscard]] const FileEntry& entry() const { return entry_; }
  // Reads the records below the header.
  [[nodiscard]] RecordReader rows(const TextFile& file, int64_t piece_bytes) const {
    return {file, delimiter_, entry_.text_begin, entry_.first_line, piece_bytes};
  }

  // Not one that is empty, or the header again, as where files were joined. With one column, a pair
  // of quotes is how a missing value is written.
  [[nodiscard]] bool is_row(std::string_view record) const {
    return has_cells(record) ? record != record_ || !may_repeat_
                             : names().size() == 1 && record == "\"\"";
  }
  // The message for a row with too many or too few cells.
  [[nodiscard]] std::string wrong_count(std::string_view record) const;

 private:
  FileEntry entry_;
  int64_t line_ = 0;
  char delimiter_ = ',';
  std::string record_;
  bool may_repeat_ = false;  // No row of data would look the same.
};

}  // namespace glmfeed
