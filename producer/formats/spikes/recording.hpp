// A recording in memory, binned: 16 bytes a spike, whatever the number of bins.
#pragma once

#include <optional>

#include "producer/formats/spikes/covariates.hpp"
#include "producer/formats/spikes/intervals.hpp"
#include "producer/formats/spikes/unit_choice.hpp"

namespace glmfeed::producer {

class Recording {
 public:
  Recording(const data::Dataset& dataset, const data::SpikeOptions& options, const Root& root);

  [[nodiscard]] const data::Manifest& manifest() const { return manifest_; }
  // Appends the blocks of these rows. None crosses from one interval to the next.
  void read(int64_t first_row, int64_t rows, std::vector<data::Block>& blocks) const;

 private:
  // Bins are counted through all the intervals that have rows, their first bins included.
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
  int64_t lead_ = 0;  // The bins at the start of an interval that are no rows.
  int64_t block_rows_ = 1;
  std::vector<int32_t> source_columns_;
  std::vector<int32_t> target_columns_;
  std::vector<Event> events_;
  std::vector<int64_t> first_rows_;  // Of each stretch.
};

}  // namespace glmfeed::producer
