#include "trainer/family/tweedie_likelihood.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "trainer/family/density.hpp"

namespace glmfeed::trainer {
namespace {

// A place on the grid is a logarithm over this spacing. Interpolation then errs by about 1e-8 a
// row, and by more only near a power of 1, where the density is a comb.
constexpr double grid_spacing = 1.0 / 64;
constexpr double widest_logarithm = 600;  // Whose exponential still leaves room in a double.

double place_of(double logarithm) {
  return std::clamp(logarithm, -widest_logarithm, widest_logarithm) / grid_spacing;
}

// Lagrange's weights of the four points around a place, and the first of those.
struct CubicStencil {
  explicit CubicStencil(double place) : first(static_cast<int64_t>(std::floor(place)) - 1) {
    const double x = place - std::floor(place);
    weights = {-x * (x - 1) * (x - 2) / 6, (x + 1) * (x - 1) * (x - 2) / 2,
               -(x + 1) * x * (x - 2) / 2, (x + 1) * x * (x - 1) / 6};
  }

  int64_t first;
  std::array<double, 4> weights{};
};

int64_t highest_point(int64_t first, int64_t last, int64_t stride, const auto& value_at) {
  int64_t best = first;
  double top = -HUGE_VAL;
  for (int64_t point = first; point <= last; point += stride) {
    const double value = value_at(point);
    if (value > top) std::tie(best, top) = std::pair{point, value};
  }
  return best;
}

}  // namespace

TweedieLikelihood::TweedieLikelihood(double power, int32_t folds, int64_t targets)
    : power_(power), by_fold_(folds, std::vector<Tally>(targets)), all_(targets) {}

std::span<double> TweedieLikelihood::GridValues::cover(int64_t point, int64_t count, double blank) {
  if (values.empty()) first = point;
  if (point < first) values.insert(values.begin(), std::exchange(first, point) - point, blank);
  if (point + count - first > std::ssize(values)) values.resize(point + count - first, blank);
  return std::span(values).subspan(point - first, count);
}

void TweedieLikelihood::Tally::add(double place, double log_target) {
  const CubicStencil stencil(place);
  const std::span<double> near = counts.cover(stencil.first, std::ssize(stencil.weights), 0);
  std::ranges::transform(near, stencil.weights, near.begin(), std::plus{});
  rows += 1;
  log_targets += log_target;
}

void TweedieLikelihood::add(const data::Batch& batch, int32_t fold) {
  for (const data::Block& block : batch.blocks) {
    design::for_each_target(
        design::BlockView(batch.schema, block), [&](int64_t target, double y, double weight) {
          if (y == 0 && power_ != 0) return;
          const double log_target = power_ == 0 ? 0 : std::log(y);
          const double place = place_of(std::log(weight) + (2 - power_) * log_target);
          by_fold_[fold][target].add(place, log_target);
          all_[target].add(place, log_target);
        });
  }
}

double TweedieLikelihood::sum_of_h(const Tally& tally, int64_t dispersion_point) const {
  const std::vector<double>& counts = tally.counts.values;
  if (counts.empty()) return 0;
  const int64_t first = tally.counts.first - dispersion_point;
  const std::span<double> h = h_.cover(first, std::ssize(counts), NAN);
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(counts); ++i) {
    if (counts[i] == 0) continue;
    if (std::isnan(h[i])) {
      const double x = std::clamp(static_cast<double>(first + i) * grid_spacing, -widest_logarithm,
                                  widest_logarithm);
      h[i] = tweedie_log_density_at_one(power_, std::exp(-x));
    }
    sum += counts[i] * h[i];
  }
  return sum;
}

// At the optimum, loss / dispersion is the sum of the slopes of h. Those lie between 1 / (p - 1)
// and about 1/2, which bounds the search. It scans, because near a power of 1 there are many peaks.
double TweedieLikelihood::likeliest_place(const Tally& all, const Tally& left_out,
                                          double loss) const {
  const auto likelihood = [&](int64_t point) {
    return sum_of_h(all, point) - sum_of_h(left_out, point) -
           loss * std::exp(-static_cast<double>(point) * grid_spacing);
  };
  const double log_mean_loss = std::log(loss / std::max(1.0, all.rows - left_out.rows));
  const double inverse_slope = power_ == 0 ? 2 : power_ - 1;
  const auto point_at = [&](double factor) {
    return std::llround(place_of(log_mean_loss + std::log(factor)));
  };
  constexpr int64_t stride = 8;
  const int64_t rough =
      highest_point(point_at(std::min(inverse_slope, 2.0) / 2),
                    point_at(std::max(inverse_slope, 2.0) * 2), stride, likelihood);
  const int64_t best = highest_point(rough - stride, rough + stride, 1, likelihood);
  const double below = likelihood(best - 1);
  const double above = likelihood(best + 1);
  const double bend = 2 * likelihood(best) - below - above;
  const double vertex = bend > 0 ? (above - below) / (2 * bend) : 0;  // The parabola's.
  return static_cast<double>(best) + std::clamp(vertex, -1.0, 1.0);
}

double TweedieLikelihood::held_out(int32_t fold, int64_t target, double held_out_loss,
                                   double training_loss) const {
  const std::scoped_lock lock(mutex_);
  const Tally& own = by_fold_[fold][target];
  const double place = likeliest_place(all_[target], own, std::max(training_loss, 0.0));
  const CubicStencil stencil(place);
  double sum = -own.log_targets - held_out_loss * std::exp(-place * grid_spacing);
  for (int64_t point = stencil.first; const double weight : stencil.weights) {
    sum += weight * sum_of_h(own, point++);
  }
  return sum;
}

}  // namespace glmfeed::trainer
