// Counts the spikes in all rows of a recording: for its scores, to name its silent units, and to
// foresee a fit without an optimum.
#pragma once

#include "trainer/model/scores.hpp"

namespace glmfeed::trainer {

class SpikeCounts {
 public:
  // The manifest must outlive it.
  SpikeCounts(const data::Manifest& manifest, const ModelSpec& spec);

  void add(const data::Batch& batch);
  [[nodiscard]] const Scorer& scorer() const { return scorer_; }
  // A warning, if any unit has no spike in a row.
  [[nodiscard]] std::optional<std::string> silence() const;
  // A warning, if nothing is penalized and a target never fires while some feature is positive.
  // That feature's coefficient then falls without end, which takes the solver many passes to find.
  [[nodiscard]] std::optional<std::string> separation(const std::vector<Output>& outputs) const;

 private:
  void note_features_at_spikes(const design::BlockView& block);

  const data::Manifest& manifest_;
  Scorer scorer_;
  std::vector<bool> source_fires_;
  std::vector<bool> target_fires_;
  std::vector<std::vector<bool>> seen_at_spike_;  // For each target and feature, if unpenalized.
};

}  // namespace glmfeed::trainer
