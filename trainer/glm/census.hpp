// Counts the spikes in all rows of a recording: for its scores, and to name its silent units.
#pragma once

#include "trainer/glm/scores.hpp"

namespace glmfeed {

class Census {
 public:
  // The manifest must outlive it.
  explicit Census(const Manifest& manifest);

  void add(const Batch& batch);
  [[nodiscard]] const Scorer& scorer() const { return scorer_; }
  // A warning, if any unit has no spike in a row.
  [[nodiscard]] std::optional<std::string> silence() const;

 private:
  const Manifest& manifest_;
  Scorer scorer_;
  std::vector<bool> source_fires_;
  std::vector<bool> target_fires_;
};

}  // namespace glmfeed
