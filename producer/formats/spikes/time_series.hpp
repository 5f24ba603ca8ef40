// Reads columns of stimulus or behaviour with their times: from a table, from tables in memory, or
// from the time series of an NWB file.
#pragma once

#include <memory>

#include "data/manifest.hpp"
#include "producer/formats/table/column_names.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

struct TimeSeries {
  std::shared_ptr<const std::vector<data::Nanoseconds>> times;  // Strictly increasing.
  std::vector<double> samples;  // NaN where one is missing. Words are positions in `words`.
  std::vector<std::string> words;
  std::vector<std::string> order;  // Of the words, if the data declares one.
};

// The columns of the covariates, of which only those that are asked for are read.
class SeriesSource {
 public:
  SeriesSource() = default;
  SeriesSource(const SeriesSource&) = delete;
  SeriesSource& operator=(const SeriesSource&) = delete;
  virtual ~SeriesSource() = default;

  [[nodiscard]] virtual const ColumnNames& header() const = 0;
  // The columns to take where none is named. Throws if it has no such choice.
  [[nodiscard]] virtual std::vector<int64_t> usual_columns() const = 0;
  // Call it once. With `allows_words`, a column holds words if it is a declared category,
  // or its first cell is no number.
  virtual std::vector<TimeSeries> read(const std::vector<int64_t>& columns, bool allows_words) = 0;

  data::FileEntry file;
};

std::unique_ptr<SeriesSource> open_series(const std::string& name, const data::Dataset& dataset,
                                          const Root& root);
// `chosen` has the names or paths of some series, between commas, or is empty.
std::unique_ptr<SeriesSource> open_nwb_series(const std::string& path, const std::string& chosen,
                                              const Root& root);

// Gives these series their times, and sorts their samples by those. Throws at a time that repeats.
void set_times(const std::vector<data::Nanoseconds>& times, std::span<TimeSeries* const> series,
               const std::string& where);

}  // namespace glmfeed::producer
