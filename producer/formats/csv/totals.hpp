// Finds rows of totals and subtotals, which a fit would count as data.
#pragma once

#include <deque>

#include "producer/formats/csv/columns.hpp"

namespace glmfeed::producer {

// Returns a message if one of the last rows before offset `end` has a name such as "Total", which
// the rows above it lack.
std::optional<std::string> find_last_total(const TextFile& file, const CsvColumns& columns,
                                           int64_t end);

// Finds subtotals in one chunk. A "named row" has a cell such as "Total", and a "run" is the rows
// between two named ones. "Total" may also be a real level, as of a car's damage, so a named row
// counts only if it is the sum of a run beside it, or is the first row and the only named one.
class SubtotalFinder {
 public:
  // The columns must outlive it.
  SubtotalFinder(const CsvColumns& columns, bool starts_file)
      : columns_(columns), is_run_whole_(starts_file), is_first_row_(starts_file) {}

  // Adds the reader's current row. Cheap until the reader's buffer holds a word such as "total".
  void add(const RecordReader& reader) {
    if (reader.loaded_end() != scanned_end_) scan(reader);
    if (is_tracking_) {
      track(reader.record());
    } else {
      is_run_whole_ = false;
    }
    is_first_row_ = false;
  }
  // Returns a message if the chunk has rows of totals.
  [[nodiscard]] std::optional<std::string> finish(bool ends_file);

 private:
  void scan(const RecordReader& reader);
  void track(std::string_view record);
  // Compares the run's sums with the named row above it, and with `next`, the one below.
  void end_run(const std::optional<std::vector<double>>& next);

  const CsvColumns& columns_;
  int64_t scanned_end_ = -1;
  bool is_tracking_ = false;
  std::deque<std::string> run_;  // The latest rows since a named one.
  int64_t run_bytes_ = 0;
  bool is_run_whole_;  // `run_` lacks none of the run's rows.
  bool is_first_row_;
  std::optional<std::vector<double>> previous_;  // The numbers of the last named row.
  int64_t named_rows_ = 0;
  bool starts_with_total_ = false;
  std::string first_name_;
  // For each column, how many named rows are the sum of the run above, and of the run below.
  std::vector<std::array<int64_t, 2>> matches_;
};

}  // namespace glmfeed::producer
