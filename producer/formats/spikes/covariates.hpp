// Reads columns of stimulus or behaviour, and resamples them to the bins of a recording.
#pragma once

#include "data/manifest.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

class Covariates {
 public:
  // The data set's `features` name the columns; if there are none, all but the time are used.
  Covariates(const data::SpikeOptions& options, const data::Dataset& dataset, const Root& root);

  [[nodiscard]] const data::FileEntry& file() const { return file_; }
  [[nodiscard]] const std::vector<data::Covariate>& columns() const { return columns_; }
  [[nodiscard]] int64_t features() const;
  [[nodiscard]] int64_t lags() const;

  // Throws if no sample covers `start` to `end`. Warns of partial coverage and of long gaps.
  void check_coverage(data::Nanoseconds start, data::Nanoseconds end,
                      std::vector<std::string>& warnings) const;

  // The features of `rows` bins from time `start`. They are NaN outside the sampled time, and where
  // a sample is missing.
  [[nodiscard]] data::Tensor read(data::Nanoseconds start, int64_t rows) const;

 private:
  void choose_bases(const std::vector<data::Covariate>& bases);
  [[nodiscard]] std::vector<double> resample(size_t column, data::Nanoseconds start,
                                             int64_t bins) const;

  data::Nanoseconds bin_;
  data::Resampling resampling_;
  data::FileEntry file_;
  std::vector<data::Covariate> columns_;
  std::vector<data::Nanoseconds> times_;  // Strictly increasing.
  std::vector<std::vector<double>> samples_;
};

}  // namespace glmfeed::producer
