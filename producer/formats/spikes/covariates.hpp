// Chooses columns of stimulus or behaviour, and resamples them to the bins of a recording.
#pragma once

#include "design/formula.hpp"
#include "producer/formats/spikes/time_series.hpp"

namespace glmfeed::producer {

class Covariates {
 public:
  // The data set's formula or `features` name the columns; otherwise all but the time are used.
  // A formula's columns take their levels from any `known` inputs.
  Covariates(const data::SpikeOptions& options, const data::Dataset& dataset,
             const std::vector<data::Input>& known, const Root& root);

  // Throws if no sample covers `start` to `end`. Warns of partial coverage and of long gaps.
  void check_coverage(data::Nanoseconds start, data::Nanoseconds end,
                      std::vector<std::string>& warnings) const;

  // The features of `rows` bins from time `start`. They are NaN outside the sampled time, and where
  // a sample is missing.
  [[nodiscard]] data::Tensor read(data::Nanoseconds start, int64_t rows) const;

  data::FileEntry file;
  std::vector<data::Covariate> columns;
  int64_t features = 0;
  int64_t lags = 0;  // The most bins that a row looks back.
  std::optional<data::FormulaSpec> formula;
  std::vector<data::Input> inputs;  // With a formula, one for each feature.

 private:
  // How a column goes from one sample to the next.
  struct Interpolation {
    void follow(const design::Formula& formula, const std::string& column);

    bool holds = false;
    double period = 0;  // If not 0, the values wrap, and a line takes the shorter way round.
  };

  std::vector<int64_t> choose_columns(const SeriesSource& source, const data::Dataset& dataset);
  std::vector<int64_t> choose_for_formula(const SeriesSource& source, data::FormulaSpec& spec);
  void list_inputs(const data::FormulaSpec& spec, const std::vector<data::Input>& known);
  void check_times(const TimeSeries& series, std::pair<data::Nanoseconds, data::Nanoseconds> bins,
                   std::vector<std::string>& warnings) const;
  [[nodiscard]] std::vector<double> resample(size_t column, data::Nanoseconds start,
                                             int64_t bins) const;

  data::SpikeOptions options_;
  // One of each for every column.
  std::vector<TimeSeries> series_;
  std::vector<Interpolation> interpolations_;
};

}  // namespace glmfeed::producer
