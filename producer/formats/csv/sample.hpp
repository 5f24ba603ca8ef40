// What the first rows of a CSV file show of each column: its type, and its decimal mark.
#pragma once

#include "producer/formats/csv/header.hpp"

namespace glmfeed::producer {

// Reads the numbers of one column.
class NumberFormat {
 public:
  // Without a mark each cell must speak for itself, and `point_is_plain` settles those like 1.234.
  NumberFormat(std::optional<char> mark, bool point_is_plain)
      : mark_(mark), point_is_plain_(point_is_plain) {}

  // The mark with which a number without separators is surely read right.
  [[nodiscard]] std::optional<char> safe_mark() const {
    return mark_ || !point_is_plain_ ? mark_ : '.';
  }
  // NaN for a missing value. Nothing if it is no number, or might be either of two.
  [[nodiscard]] std::optional<double> read(std::string_view content) const;
  // A cell as the name of a level, which for a number has a decimal point.
  [[nodiscard]] std::string level(std::string_view content) const;
  // Why `read` gives nothing.
  [[nodiscard]] std::string fault(std::string_view content) const;

 private:
  std::optional<char> mark_;
  bool point_is_plain_;
};

struct ColumnSample {
  void add(std::string_view content);
  void add(const ColumnSample& other);
  // Undecided if it is not mostly numbers.
  [[nodiscard]] data::InputKind kind() const;

  int64_t numbers = 0;
  int64_t words = 0;
  int64_t truths = 0;  // Among both.
  bool has_true_or_false = false;
  bool is_key = false;          // Of a partition.
  int64_t point_lead = 0;       // Cells that need a decimal point, less those that need a comma.
  int64_t doubtful_points = 0;  // Cells like 1.234, and like 1,234.
  int64_t doubtful_commas = 0;
};

// One for each column of the header, from the rows before offset `end`.
std::vector<ColumnSample> sample_columns(const TextFile& file, const CsvHeader& header,
                                         int64_t end);
// `inputs` has the input in each column or null, or is empty if any column may hold numbers.
std::vector<NumberFormat> number_formats(const TextFile& file, const CsvHeader& header,
                                         const data::CsvOptions& options,
                                         const std::vector<const data::Input*>& inputs);

}  // namespace glmfeed::producer
