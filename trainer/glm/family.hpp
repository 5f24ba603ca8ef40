// The families, and what each asks of its target.
#pragma once

#include <array>
#include <string_view>

#include "wire/names.hpp"

namespace glmfeed {

enum class Family { gaussian, binomial, poisson };

constexpr std::array<std::string_view, 3> names_of(Family /*tag*/) {
  return {"gaussian", "binomial", "poisson"};
}

std::string_view link_name(Family family);

// The linear predictor at which the mean is `mean`.
double link(Family family, double mean);

// Whether the curvature is the same at all weights, and so for all outputs.
constexpr bool is_quadratic(Family family) { return family == Family::gaussian; }

// Maps a target as it is stored to the family's own scale: binomial labels to 0 and 1.
struct Coding {
  double low = 0;
  double high = 1;

  constexpr double operator()(double stored) const { return (stored - low) / (high - low); }
  bool operator==(const Coding&) const = default;
};

}  // namespace glmfeed
