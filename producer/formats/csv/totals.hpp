// Finds rows of totals and subtotals, which a fit would count as data.
#pragma once

#include <deque>

#include "producer/formats/csv/columns.hpp"

namespace glmfeed::producer {

// What to tell the user if one of the last rows before `end` is named as a total, and no row near
// it is.
std::optional<std::string> find_last_total(const TextFile& file, const CsvColumns& columns,
                                           int64_t end);

// Follows the rows of one chunk. "Total" may also be an honest level, as of a car's damage, so a
// row counts as a total only if it is also the sum of the rows beside it, or a lone first row.
class SubtotalFinder {
 public:
  // The columns must outlive it.
  SubtotalFinder(const CsvColumns& columns, bool starts_file)
      : columns_(columns), is_run_whole_(starts_file), is_first_row_(starts_file) {}

  // Takes the row that the reader is at. It costs next to nothing until a total's name shows.
  void add(const RecordReader& reader) {
    if (reader.loaded_end() != scanned_end_) scan(reader);
    is_alert_ ? add_with_care(reader.record()) : static_cast<void>(is_run_whole_ = false);
    is_first_row_ = false;
  }
  // What to tell the user, if the chunk has such rows.
  [[nodiscard]] std::optional<std::string> finish(bool ends_file);

 private:
  void scan(const RecordReader& reader);
  void add_with_care(std::string_view record);
  // Compares the rows since the last named one with that, and with the named row that follows them.
  void end_run(const std::optional<std::vector<double>>& next);

  const CsvColumns& columns_;
  int64_t scanned_end_ = -1;
  bool is_alert_ = false;
  std::deque<std::string> run_;  // The latest rows since a named one.
  int64_t run_bytes_ = 0;
  bool is_run_whole_;
  bool is_first_row_;
  std::optional<std::vector<double>> previous_;  // The numbers of the last named row.
  int64_t named_rows_ = 0;
  bool starts_with_total_ = false;
  std::string first_name_;
  // For each column, how many named rows are the sum of the run above, and of the run below.
  std::vector<std::array<int64_t, 2>> matches_;
};

}  // namespace glmfeed::producer
