// Turns the records of one CSV file into rows of the manifest's tensors.
#pragma once

#include "producer/formats/csv/columns.hpp"
#include "producer/formats/table/level_codes.hpp"

namespace glmfeed::producer {

class RowParser {
 public:
  // `codes` has an entry for each input. It and the manifest must outlive the parser.
  RowParser(const TextFile& file, const data::FileEntry& entry, const data::Dataset& dataset,
            const data::Manifest& manifest, const std::vector<LevelCodes>& codes);

  [[nodiscard]] const CsvColumns& columns() const { return columns_; }
  // Writes the record to `rows`, which points to the output row of each tensor. May read bytes up
  // to `readable`. Returns an error message, if the record is invalid.
  [[nodiscard]] std::optional<std::string> parse(std::string_view record, const char* readable,
                                                 std::byte* const* rows) const;

 private:
  // How a column is parsed. A guarded level is checked for missing values before it is looked up,
  // since the two may be spelled alike.
  enum class ParseMode : char {
    skip,
    point_number,
    comma_number,
    other_number,
    level,
    guarded_level
  };
  struct ColumnPlan {
    ParseMode mode = ParseMode::skip;
    int8_t tensor = 0;
    bool is_int32 = false;
    int32_t column = 0;
    const LevelCodes* codes = nullptr;

    void store(std::byte* const* rows, double value) const {
      reinterpret_cast<double*>(rows[tensor])[column] = value;
    }
    void store_code(std::byte* const* rows, int32_t code) const;
  };

  // Reads the cell at the start of `rest` and returns its end, or null after setting `fault`.
  const char* parse_cell(std::string_view record, std::string_view rest, size_t cell,
                         std::byte* const* rows, std::string& fault) const;
  // Adds the partition keys, and sets the numbers that are in `na_values` to NaN.
  [[nodiscard]] std::optional<std::string> finish_row(std::string_view record,
                                                      std::byte* const* rows) const;
  [[nodiscard]] std::optional<std::string> parse_level(std::string_view record, size_t cell,
                                                       std::string_view content,
                                                       std::byte* const* rows) const;
  [[nodiscard]] std::optional<std::string> parse_unusual_number(size_t cell,
                                                                std::string_view content,
                                                                std::byte* const* rows) const;

  CsvColumns columns_;
  std::vector<ColumnPlan> plans_;
  size_t own_cells_;  // The file's own columns, which the partition keys follow.
  bool needs_finishing_;
  bool levels_are_given_;
};

}  // namespace glmfeed::producer
