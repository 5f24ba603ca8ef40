#include "trainer/fit/term_fits.hpp"

namespace glmfeed::trainer {
namespace {

// Without a ridge or groups, each coefficient that is free to move counts as one.
double count_free(const design::Term& term, const std::vector<double>& coef, const Problem& problem,
                  const ModelSpec& spec) {
  const FeaturePenalties& features = *problem.by_feature;
  double count = 0;
  for (int64_t j = term.first; j < term.first + term.size; ++j) {
    const bool is_shrunk = spec.has_ridge() || (spec.has_lasso() && spec.group_lasso);
    if (is_shrunk && coef[j] != 0 && problem.ridge_share(j + 1) > 0) return NAN;
    const bool is_at_bound =
        problem.has_bounds() && (coef[j] == features.lows[j] || coef[j] == features.highs[j]);
    count += coef[j] != 0 && !is_at_bound ? 1 : 0;
  }
  return count;
}

}  // namespace

void describe_terms(Model& model, const Problem& problem, const Solution& solution) {
  if (!model.has_terms()) return;
  const std::span<const design::Term> terms = problem.design.terms();
  for (size_t k = 0; k < model.coef.size(); ++k) {
    ModelSpec spec = problem.spec;
    if (!model.penalties.empty()) {
      spec.alpha = model.penalties[k].alpha;
      spec.l1_ratio = model.penalties[k].l1_ratio;
    }
    std::vector<TermFit>& own = model.terms.emplace_back();
    for (const design::Term& term : terms) {
      if (term.is_absorbed) break;
      own.push_back(
          {term.name, term.first, term.size, count_free(term, model.coef[k], problem, spec)});
    }
    if (problem.has_smooths() && !solution.freedom[k].empty()) {
      for (size_t t = 0; t < own.size(); ++t) own[t].edf = solution.freedom[k][t];
      for (size_t i = 0; const SmoothPenalty& smooth : problem.by_feature->smooths)
        own[smooth.term].penalties.push_back(solution.smoothness[k][i++]);
    }
    if (model.spikes && terms[0].size == 0) own.erase(own.begin());
  }
}

}  // namespace glmfeed::trainer
