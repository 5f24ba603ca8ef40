// Reads columns of stimulus or behaviour, and resamples them to the bins of a recording.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

class Covariates {
 public:
  // The data set's `features` name the columns; if there are none, all but the time are used.
  Covariates(const data::SpikeOptions& options, const data::Dataset& dataset, const Root& root);

  // Throws if no sample covers `start` to `end`. Warns of partial coverage and of long gaps.
  void check_coverage(data::Nanoseconds start, data::Nanoseconds end,
                      std::vector<std::string>& warnings) const;

  // The features of `rows` bins from time `start`. They are NaN outside the sampled time, and where
  // a sample is missing.
  [[nodiscard]] data::Tensor read(data::Nanoseconds start, int64_t rows) const;

  data::FileEntry file;
  std::vector<data::Covariate> columns;
  int64_t features = 0;
  int64_t lags = 0;  // The lags of the longest basis.

 private:
  void choose_bases(const std::vector<data::Covariate>& bases);
  [[nodiscard]] std::vector<double> resample(size_t column, data::Nanoseconds start,
                                             int64_t bins) const;

  data::Nanoseconds bin_;
  data::Resampling resampling_;
  std::vector<data::Nanoseconds> times_;  // Strictly increasing.
  std::vector<std::vector<double>> samples_;
};

}  // namespace glmfeed::producer
