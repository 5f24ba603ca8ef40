// Reads a table of any format row by row, for a recording's tables and for the check for totals.
#pragma once

#include <memory>

#include "data/manifest.hpp"
#include "producer/formats/table/column_names.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

class RowTable {
 public:
  virtual ~RowTable() = default;

  // Adds a needed column by its alternative names. Throws if the table has none of them.
  void need(const std::vector<std::string>& names) { needed_.push_back(header().find_any(names)); }

  [[nodiscard]] virtual const ColumnNames& header() const = 0;
  [[nodiscard]] virtual int64_t bytes() const = 0;
  // The position of column `needed` of the list that was given to `open_row_table`.
  [[nodiscard]] int64_t column(size_t needed) const { return needed_.at(needed); }
  // The declared levels of a categorical column in memory, including those that no row has.
  [[nodiscard]] virtual std::vector<std::string> listed_levels(int64_t /*column*/) const {
    return {};
  }

  [[nodiscard]] virtual bool may_hold_words(int64_t /*column*/) const { return true; }
  // Whether the column's type says that it holds labels, whatever they look like.
  [[nodiscard]] virtual bool is_category(int64_t /*column*/) const { return false; }
  // The levels of an ordered category, once its cells have been read.
  [[nodiscard]] virtual std::vector<std::string> declared_order(int64_t /*column*/) { return {}; }

  // Moves to the next row, if there is one.
  virtual bool next() = 0;
  // Whether the cell is missing when it is read as text.
  [[nodiscard]] virtual bool is_missing(int64_t column) = 0;
  // The cell as UTF-8, with a decimal point if it is a number. Valid until the next call.
  [[nodiscard]] virtual std::string_view text(int64_t column) = 0;
  // NaN if the cell is missing. Throws if it holds no number, or an infinite one.
  [[nodiscard]] virtual double number(int64_t column) = 0;
  // Such as `spikes.csv:41`, and `spikes.csv:41: column "time"`.
  [[nodiscard]] virtual std::string where() const = 0;
  [[nodiscard]] virtual std::string where(int64_t column) const = 0;

 protected:
  std::vector<int64_t> needed_;
};

// Opens a table in memory, a Parquet file (by its name or by `format`), or else a CSV file. Each
// `needed` column is a list of alternative names, of which an error gives the first.
std::unique_ptr<RowTable> open_row_table(const Root& root, const std::string& name,
                                         const data::CsvOptions& options,
                                         const std::vector<std::vector<std::string>>& needed,
                                         std::string_view format = "",
                                         const std::vector<std::string>& na_values = {});

// The two kinds of table, of a data set with one path. Of a column file, only the columns whose
// cells are asked for are read.
std::unique_ptr<RowTable> open_csv_rows(const Root& root, const data::Dataset& table);
std::unique_ptr<RowTable> open_column_rows(const Root& root, const data::Dataset& table);

}  // namespace glmfeed::producer
