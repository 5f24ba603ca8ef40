// Infers each column's type and decimal mark from the first rows of a CSV file.
#pragma once

#include "producer/formats/csv/header.hpp"

namespace glmfeed::producer {

// Reads the numbers of one column.
struct NumberFormat {
  // The decimal mark that the fast parser may assume for numbers without separators, if any.
  [[nodiscard]] std::optional<char> safe_mark() const {
    return mark || !point_is_plain ? mark : '.';
  }
  // NaN for a missing value. Empty if the cell is no number, or is ambiguous.
  [[nodiscard]] std::optional<double> read(std::string_view content) const;
  // The level that a cell names. A number's decimal comma becomes a point.
  [[nodiscard]] std::string level(std::string_view content) const;
  // The error message for a cell that `read` rejects.
  [[nodiscard]] std::string fault(std::string_view content) const;

  // Without a decimal `mark`, each cell must be unambiguous, except that `point_is_plain` reads
  // those like 1.234 with a decimal point.
  std::optional<char> mark;
  bool point_is_plain = false;
};

struct ColumnSample {
  void add(std::string_view content);
  void add(const ColumnSample& other);
  // Undecided, unless the column is mostly numbers or booleans.
  [[nodiscard]] data::InputKind kind() const;

  int64_t numbers = 0;
  int64_t words = 0;
  int64_t truths = 0;  // Booleans, which are also counted in `numbers` or `words`.
  bool has_true_or_false = false;
  bool is_key = false;           // The column is a partition key.
  int64_t point_votes = 0;       // Cells that need a decimal point, less those that need a comma.
  int64_t ambiguous_points = 0;  // Cells like 1.234, which parse with either mark.
  int64_t ambiguous_commas = 0;
};

// Samples each column of the header, from the rows before offset `end`.
std::vector<ColumnSample> sample_columns(const TextFile& file, const CsvHeader& header,
                                         int64_t end);
// Chooses each column's number format. `inputs` has each column's input or null, or is empty if any
// column may be numeric.
std::vector<NumberFormat> number_formats(const TextFile& file, const CsvHeader& header,
                                         const data::CsvOptions& options,
                                         const std::vector<const data::Input*>& inputs);

}  // namespace glmfeed::producer
