// Builds the manifest of CSV files, and maps its inputs to each file's columns.
#pragma once

#include "data/manifest.hpp"
#include "producer/formats/csv/sample.hpp"

namespace glmfeed::producer {

data::Manifest describe_csv(const data::Dataset& asked, const std::vector<std::string>& files,
                            const Root& root);

// The input and number format of each column of one file. The manifest must outlive this object.
class CsvColumns {
 public:
  struct Cell {
    const data::Input* input = nullptr;  // Null for a column that is not used.
    NumberFormat format;
  };

  CsvColumns(const TextFile& file, const data::FileEntry& entry, const data::Dataset& dataset,
             const data::Manifest& manifest);

  [[nodiscard]] const CsvHeader& header() const { return header_; }
  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  // Whether a fit would drop this row, for a missing value or a weight of 0. It then adds no level.
  [[nodiscard]] bool is_dropped(std::string_view record) const;

 private:
  CsvHeader header_;
  std::vector<Cell> cells_;
};

}  // namespace glmfeed::producer
