// Builds the manifest of CSV files, and maps its inputs to each file's columns.
#pragma once

#include "data/manifest.hpp"
#include "producer/formats/csv/sample.hpp"
#include "wire/messages.hpp"

namespace glmfeed::producer {

data::Manifest describe_csv(const data::Dataset& asked, const std::vector<std::string>& files,
                            const Root& root);

// One file's header, with the input and number format of each column.
struct CsvColumns : CsvHeader {
  struct Cell {
    const data::Input* input = nullptr;  // Null for a column that is not used.
    NumberFormat format;
  };

  // The data set and the manifest must outlive it.
  CsvColumns(const TextFile& file, const data::FileEntry& entry, const data::Dataset& asked,
             const data::Manifest& described);

  // Whether a fit would drop this row, for a missing value or a weight of 0. It then adds no level.
  [[nodiscard]] bool is_dropped(std::string_view record) const;

  const data::Dataset& dataset;
  const data::Manifest& manifest;
  std::vector<Cell> cells;
};

// The index pass over one chunk of the file: finds its rows, its levels, and any rows of totals.
wire::TextIndex index_csv(const TextFile& file, const CsvColumns& columns,
                          const wire::TextChunk& chunk, const Root& root,
                          const std::stop_token& stop);

}  // namespace glmfeed::producer
