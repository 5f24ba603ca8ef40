// What sets some features apart in a penalty: their shares of it, their bounds, and the roughness
// of smooths.
#pragma once

#include "design/smooth_basis.hpp"

namespace glmfeed::trainer {

// One roughness, whose strength is a smoothing parameter.
struct SmoothPenalty {
  [[nodiscard]] int64_t size() const { return std::ssize(roughness->weights); }

  size_t term = 0;
  int64_t first = 0;  // The position of its first coefficient.
  std::shared_ptr<const design::Roughness> roughness;
  std::optional<double> fixed_strength;
};

// Each list has an item for each feature, or is empty if they are all alike.
struct FeaturePenalties {
  std::vector<double> ridge_shares;
  // The lasso is on each coefficient times its share. In a group, all of these are 0 or none is.
  std::vector<double> lasso_shares;
  std::vector<double> lows;
  std::vector<double> highs;
  bool has_free_features = false;  // Some shares are 0.
  std::vector<SmoothPenalty> smooths;
  std::vector<double> fixed_ridges;  // These do not depend on alpha.
  bool holds_free_features = false;  // Each free feature has a roughness or a fixed ridge.
  bool needs_alpha = true;           // Some shares are not 0.
};

}  // namespace glmfeed::trainer
