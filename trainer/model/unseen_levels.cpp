#include "trainer/model/unseen_levels.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

// A coefficient of the new model, as a weighted sum of positions in [intercept, features...].
using Blend = std::vector<std::pair<int64_t, double>>;

std::vector<int32_t> unfitted_codes(const Model& model, const design::Design& design, size_t t) {
  const design::Term& term = design.row_terms()[t];
  const bool has_weights = model.has_left_out_rows() && !term.is_random &&
                           t < model.level_weights.size() && !model.level_weights[t].empty();
  std::vector<int32_t> codes;
  for (int32_t code = 0; code < term.levels; ++code) {
    if (term.is_absorbed
            ? std::isnan(model.effects[0][term.first - design.reported_features + code])
            : has_weights && model.level_weights[t][code] == 0) {
      codes.push_back(code);
    }
  }
  return codes;
}

// The features of a term's further level: the means of those of its levels over the fitted rows.
void add_average(const design::Term& term, std::span<const double> weights,
                 std::vector<Blend>& blends) {
  if (weights.empty() && !term.is_hashed) {
    throw input_error(
        "[[unseen=average]]: the model does not know how many rows each level of {} had; "
        "fit it again, or give [[unseen=missing]]",
        printable(term.name, 200));
  }
  const double total = std::reduce(weights.begin(), weights.end());
  for (int64_t j = 0; j < term.width; ++j) {
    Blend& blend = blends.emplace_back();
    for (int64_t cell = 0; cell + term.baseline() < std::ssize(weights); ++cell)
      blend.emplace_back(1 + term.first + cell * term.width + j,
                         weights[cell + term.baseline()] / total);
  }
}

Covariance blended_covariance(const Model& model, const std::vector<Blend>& blends) {
  if (!model.has_whole_covariance()) return {};
  Covariance blended{{{0, std::ssize(blends)}}};
  for (size_t k = 0; k < model.coef.size(); ++k) {
    std::vector<double>& values = blended.values.emplace_back();
    for (size_t a = 0; a < blends.size(); ++a) {
      for (const Blend& other : std::span(blends).first(a + 1)) {
        double& sum = values.emplace_back();
        for (const auto& [i, share] : blends[a]) {
          for (const auto& [j, other_share] : other)
            sum += share * other_share * model.covariance.at(k, i, j);
        }
      }
    }
  }
  return blended;
}

void add_average_levels(const Model& model, const design::Design& design, Model& ready) {
  std::vector<Blend> blends{{{0, 1}}};
  const size_t histories = design.terms().size() - design.row_terms().size();
  for (size_t t = 0; t < design.terms().size() && !design.terms()[t].is_absorbed; ++t) {
    const design::Term& term = design.terms()[t];
    for (int64_t j = term.first; j < term.first + term.size; ++j) blends.push_back({{j + 1, 1}});
    if (term.levels == 0 || term.is_random) continue;
    const bool has_weights = t - histories < model.level_weights.size();
    add_average(term, has_weights ? model.level_weights[t - histories] : std::span<const double>(),
                blends);
  }
  ready.covariance = blended_covariance(model, blends);
  for (size_t k = 0; k < model.coef.size(); ++k) {
    ready.coef[k].clear();
    for (const Blend& blend : std::span(blends).subspan(1)) {
      double& sum = ready.coef[k].emplace_back();
      for (const auto& [position, share] : blend) sum += share * model.coef[k][position - 1];
    }
    // Absorbed effects have a mean of 0. The later ones get theirs first, so that no place moves.
    for (auto term = design.terms().rbegin(); term != design.terms().rend() && term->is_absorbed;
         ++term)
      ready.effects[k].insert(
          ready.effects[k].begin() + term->first + term->size - design.reported_features, 0);
  }
}

}  // namespace

std::optional<Model> with_unseen_levels(const Model& model, data::Unseen unseen) {
  const bool has_left_out = model.has_left_out_rows() || !model.effects.empty();
  if (unseen == data::Unseen::error && !has_left_out) return std::nullopt;
  const design::Design design = model.term_design();
  if (std::ranges::none_of(design.terms(), &design::Term::levels)) return std::nullopt;
  Model ready = model;
  data::FormulaSpec& spec = ready.formula.emplace(model.formula.value_or(data::FormulaSpec()));
  spec.unseen = unseen;
  for (size_t t = 0; t < design.row_terms().size(); ++t)
    spec.unfitted.push_back(unfitted_codes(model, design, t));
  for (data::Input& input : ready.inputs) {
    if (unseen == data::Unseen::error || input.role != data::Role::feature || !input.is_coded() ||
        input.pools_others)
      continue;
    input.levels.emplace_back(data::unseen_level);
    input.pools_others = true;
  }
  if (unseen == data::Unseen::average) add_average_levels(model, design, ready);
  return ready;
}

}  // namespace glmfeed::trainer
