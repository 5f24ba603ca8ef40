#include "trainer/solve/tempered_steps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glmfeed::trainer {

bool temper_level_steps(const design::Design& design, const Vector& curvatures, Vector& step) {
  constexpr double short_step = 0.5;
  constexpr double least_step = -0.95;  // Other terms' steps can take a level's own below -1.
  Vector tempered = step;
  bool has_long_step = false;
  for (const design::Term& term : design.terms()) {
    if (!term.is_absorbed) continue;
    const auto weights = std::span(curvatures).subspan(term.first + 1, term.size);
    const auto own = std::span(tempered).subspan(term.first + 1, term.size);
    const double mean = std::inner_product(weights.begin(), weights.end(), own.begin(), 0.0) /
                        std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t j = 0; j < own.size(); ++j) {
      if (weights[j] == 0) continue;
      has_long_step = has_long_step || std::abs(own[j] - mean) > short_step;
      own[j] = mean + std::log1p(std::max(own[j] - mean, least_step));
    }
  }
  if (has_long_step) step = std::move(tempered);
  return has_long_step;
}

void temper_history_step(const design::Term& history, Vector& step) {
  constexpr double burst_spikes = 4;
  constexpr double safe_rise = 2;
  const data::Basis& basis = history.basis;
  double rise = 0;
  for (int64_t source = 0; source < history.sources(); ++source) {
    const double* own = &step[1 + history.first + source * basis.functions];
    for (int64_t lag = 1; lag <= basis.lags; ++lag) {
      const double filter = std::inner_product(own, own + basis.functions, basis.at_lag(lag), 0.0);
      rise = std::max(rise, burst_spikes * filter);
    }
  }
  if (rise > safe_rise) step = scaled(std::log1p(rise) / rise, std::move(step));
}

}  // namespace glmfeed::trainer
