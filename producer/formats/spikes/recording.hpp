// Holds a binned recording in memory, at 16 bytes a spike whatever the number of bins.
#pragma once

#include <optional>

#include "producer/formats/spikes/covariates.hpp"
#include "producer/formats/spikes/intervals.hpp"
#include "producer/formats/spikes/unit_choice.hpp"

namespace glmfeed::producer {

class Recording {
 public:
  Recording(const data::Dataset& dataset, const Root& root);

  [[nodiscard]] const data::Manifest& manifest() const { return manifest_; }
  // Appends these rows to `blocks`. No block spans two intervals.
  void read(int64_t first_row, int64_t rows, std::vector<data::Block>& blocks) const;

 private:
  // A spike. Bins are numbered across all intervals that have rows, including their lead bins.
  struct Event {
    int64_t bin = 0;
    int32_t unit = 0;
  };

  void bin(const SpikeList& list, const Intervals& intervals);
  void describe(const data::Dataset& dataset, UnitChoice choice);
  [[nodiscard]] data::Tensor events(const std::vector<int32_t>& columns, int64_t width,
                                    int64_t first_bin, int64_t rows, int64_t lags) const;

  data::Manifest manifest_;
  std::optional<Covariates> covariates_;
  int64_t lead_bins_ = 0;  // Bins at the start of each interval that serve only as history.
  int64_t block_rows_ = 1;
  std::vector<int32_t> source_columns_;
  std::vector<int32_t> target_columns_;
  std::vector<Event> events_;
  std::vector<int64_t> first_rows_;  // The first row of each of the manifest's stretches.
};

}  // namespace glmfeed::producer
