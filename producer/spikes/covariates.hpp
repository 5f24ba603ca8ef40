// Columns of stimulus or behaviour, resampled to the bins of a recording.
#pragma once

#include "producer/root.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

class Covariates {
 public:
  // `chosen` names the columns; if it is empty, all but the time are used.
  Covariates(const SpikeOptions& options, const std::vector<std::string>& chosen,
             const Dataset& dataset, const Root& root);

  [[nodiscard]] const FileEntry& file() const { return file_; }
  [[nodiscard]] const std::vector<Covariate>& columns() const { return columns_; }
  [[nodiscard]] int64_t features() const;
  [[nodiscard]] int64_t lags() const;

  // For bins from `start` to `end`. Throws if the samples lie elsewhere, and warns of long gaps.
  void check_cover(Nanoseconds start, Nanoseconds end, std::vector<std::string>& warnings) const;

  // The features of consecutive bins, the first of which starts at `start`. They are NaN where the
  // samples do not reach, or lack a value.
  [[nodiscard]] Tensor read(Nanoseconds start, int64_t rows) const;

 private:
  void choose_bases(const std::vector<Covariate>& bases);
  [[nodiscard]] std::vector<double> resample(size_t column, Nanoseconds start, int64_t bins) const;

  Nanoseconds bin_;
  Resampling resampling_;
  FileEntry file_;
  std::vector<Covariate> columns_;
  std::vector<Nanoseconds> times_;  // Rising.
  std::vector<std::vector<double>> samples_;
};

}  // namespace glmfeed
