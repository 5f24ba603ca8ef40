// Decides whether a ridge with more features than rows is better off without a diagonal.
//
// Most directions then move no predictor, and all have the ridge's curvature, so steps settle them
// at once. Scaling each feature by its own curvature spreads them out, so the diagonal does that
// only for the most curved. Even that can cost more than it saves, so a slow descent tries even
// scales for a while, and keeps whichever did better.
#pragma once

#include <algorithm>
#include <cmath>

#include "base/serializer.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {

struct ScalingTrial {
  // Takes the bound on the gap after each step. Returns whether `is_even` has changed.
  bool note(double bound, double target) {
    constexpr size_t stretch = 40;
    constexpr double slow_stretches = 8;
    bounds.push_back(bounds.empty() ? bound : std::min(bound, bounds.back()));
    const auto gain = [&](size_t end) { return std::log(bounds[end - stretch] / bounds[end - 1]); };
    if (bounds.size() == 2 * stretch)
      return is_even = std::log(bounds.back() / target) > slow_stretches * gain(2 * stretch);
    // The first stretch with even scales may go to regaining the best bound.
    if (bounds.size() != 4 * stretch || !is_even) return false;
    is_even = std::max(gain(3 * stretch), gain(4 * stretch)) > gain(2 * stretch);
    return !is_even;
  }

  void list_fields(Fields& field) {
    field("bounds", bounds);
    field("is_even", is_even);
  }

  Vector bounds;  // The least so far.
  bool is_even = false;
};

}  // namespace glmfeed::trainer
