#include "trainer/model/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace glmfeed::trainer {

std::string Parameter::text() const {
  const double* number = std::get_if<double>(&value);
  return number != nullptr ? fmt::format("{:g}", *number) : std::get<std::string>(value);
}

FoldSpread::FoldSpread(std::span<const double> scores) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const double score : scores) {
    if (std::isnan(score)) continue;
    sum += score;
    ++count;
  }
  if (count == 0) return;
  mean = sum / count;
  for (const double score : scores) squares += std::isnan(score) ? 0 : std::pow(score - mean, 2);
  std_error = count > 1 ? std::sqrt(squares / (count - 1) / count) : 0;
}

const Trial* Search::find(int64_t number) const {
  const auto found = std::ranges::lower_bound(trials, number, {}, &Trial::number);
  return found != trials.end() && found->number == number ? &*found : nullptr;
}

void Search::add(Trial trial) {
  const auto after = std::ranges::upper_bound(trials, trial.number, {}, &Trial::number);
  trials.insert(after, std::move(trial));
}

bool Search::has_reached(std::optional<double> score) const {
  return score && std::ranges::any_of(trials, [&](const Trial& trial) {
           return trial.status == TrialStatus::done &&
                  loss_sign(metric) * (trial.score() - *score) <= 0;
         });
}

const Trial* Search::choose(Pick how, std::optional<int64_t> target) const {
  const auto spread_of = [&](const Trial* trial) {
    if (!target) return FoldSpread(trial->fold_scores);
    return *target < std::ssize(trial->output_scores) ? FoldSpread(trial->output_scores[*target])
                                                      : FoldSpread({});
  };
  const auto loss_of = [&](const Trial* trial) {
    return loss_sign(metric) * spread_of(trial).mean;
  };
  std::vector<const Trial*> near;
  for (const Trial& trial : trials) {
    if (trial.status == TrialStatus::done && std::isfinite(loss_of(&trial))) near.push_back(&trial);
  }
  if (near.empty()) return nullptr;
  const Trial* best = std::ranges::min(near, {}, loss_of);
  // Scores that only rounding tells apart are a tie, so that how a search was cut up cannot matter.
  const double limit = loss_of(best) + 1e-12 * std::abs(loss_of(best)) +
                       (how == Pick::one_se ? spread_of(best).std_error : 0);
  std::erase_if(near, [&](const Trial* trial) { return loss_of(trial) > limit; });
  std::ranges::stable_sort(near, std::greater{}, &Trial::alpha);
  // On one path the larger alpha is the simpler. Between paths, fewer coefficients are.
  std::vector<const Trial*> simplest;
  for (const Trial* trial : near) {
    const auto is_stronger = [&](const Trial* other) { return other->shares_path(*trial); };
    if (std::ranges::none_of(simplest, is_stronger)) simplest.push_back(trial);
  }
  return std::ranges::min(simplest, {}, [&](const Trial* trial) {
    return std::tuple(trial->nonzero, how == Pick::one_se ? loss_of(trial) : 0, trial->number);
  });
}

}  // namespace glmfeed::trainer
