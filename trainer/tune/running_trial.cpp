#include "trainer/tune/running_trial.hpp"

namespace glmfeed::trainer {
namespace {

// Enough to draw a path, and few enough to keep the file small.
constexpr size_t max_kept_coefficients = 64;

}  // namespace

std::vector<FoldFit*> RunningTrial::fits() {
  std::vector<FoldFit*> all;
  for (const FoldFit& fit : fits_) {
    if (fit.lead) all.push_back(fit.lead.get());
  }
  for (FoldFit& fit : fits_) all.push_back(&fit);
  return all;
}

void RunningTrial::note_pass() {
  std::vector<double> objectives;
  int64_t passes = 0;
  for (const FoldFit& fit : fold_fits()) {
    objectives.push_back(fit.objective);
    passes += fit.passes;
  }
  if (std::exchange(passes_noted_, passes) == passes) return;
  trial_.progress.push_back({FoldSpread(objectives).mean, now() - began_});
}

void RunningTrial::end(TrialStatus status, std::string reason) {
  trial_.status = status;
  trial_.reason = std::move(reason);
  trial_.seconds = now() - began_;
  if (status == TrialStatus::failed) trial_.fold_scores.clear();
  if (status != TrialStatus::done) trial_.output_scores.clear();
}

void RunningTrial::advance(const FoldScorer& scorer, bool scores_early, bool keeps_output_scores) {
  if (!fits_.back().failure.empty()) return end(TrialStatus::failed, fits_.back().failure);
  for (const FoldFit& fit : fold_fits()) {
    if (!fit.failure.empty()) return end(TrialStatus::failed, fit.failure);
  }
  if (!scored_fits_.empty() && !scored_fits_[0].scores.empty())
    take_scores(scorer, keeps_output_scores);
  if (is_final_) return;
  const auto is_due = [&](const FoldFit& fit) {
    return fit.has_ended || fit.passes >= next_scoring_;
  };
  is_final_ = std::ranges::all_of(fits_, &FoldFit::has_ended);
  const bool is_early = scores_early && std::ranges::all_of(fold_fits(), is_due) &&
                        !std::ranges::all_of(fold_fits(), &FoldFit::has_ended);
  if (!is_final_ && !is_early) return;
  next_scoring_ *= 2;
  scored_fits_.clear();
  for (const FoldFit& fit : fold_fits())
    scored_fits_.push_back({&fit.problem, fit.coefficients(), fit.rows.fold});
}

void RunningTrial::take_scores(const FoldScorer& scorer, bool keeps_output_scores) {
  const double before = trial_.score();
  trial_.fold_scores.clear();
  trial_.output_scores.assign(keeps_output_scores ? scored_fits_[0].scores.size() : 0, {});
  for (const ScoredFit& scored_fit : std::exchange(scored_fits_, {})) {
    trial_.fold_scores.push_back(scorer.overall(scored_fit));
    for (size_t target = 0; target < trial_.output_scores.size(); ++target) {
      trial_.output_scores[target].push_back(scored_fit.scores[target]);
    }
  }
  change_ = trial_.score() - before;
  if (!is_final_) return;
  const auto lost =
      std::ranges::find_if(trial_.fold_scores, [](double score) { return std::isinf(score); });
  if (lost != trial_.fold_scores.end()) {
    return end(TrialStatus::failed,
               fmt::format("fold {}: a held-out row's mean overflows or leaves the family's range",
                           lost - trial_.fold_scores.begin() + 1));
  }
  note_coefficients();
  end(TrialStatus::done, "");
}

void RunningTrial::note_coefficients() {
  const Problem& problem = fits_.back().problem;
  std::vector<std::pair<int64_t, double>> all;
  int64_t first = 0;  // The run's position among all coefficients of the model.
  for (const std::vector<double>& coefficients : fits_.back().coefficients()) {
    for (auto run = coefficients.begin(); run != coefficients.end(); run += problem.run_size()) {
      for (int64_t j = 0; j < problem.features(); ++j) {
        if (run[j + 1] != 0) all.emplace_back(first + problem.design.whole_number(j), run[j + 1]);
      }
      first += problem.design.whole_features();
    }
  }
  trial_.nonzero = std::ssize(all);
  trial_.coefficients.resize(std::min(all.size(), max_kept_coefficients));
  std::partial_sort_copy(
      all.begin(), all.end(), trial_.coefficients.begin(), trial_.coefficients.end(),
      [](const auto& a, const auto& b) { return std::abs(a.second) > std::abs(b.second); });
}

void RunningTrial::prune_against(const Trial& rival, Metric metric) {
  if (has_ended() || is_final_ || !std::isfinite(change_)) return;
  std::vector<double> lags;
  for (size_t fold = 0; fold < rival.fold_scores.size(); ++fold) {
    lags.push_back(loss_sign(metric) * (trial_.fold_scores[fold] - rival.fold_scores[fold]));
  }
  const FoldSpread lag(lags);
  const double gain = std::max(0.0, -loss_sign(metric) * change_);
  if (lag.mean - 2 * lag.std_error - 2 * gain <= 0) return;
  end(TrialStatus::pruned, fmt::format("it could not catch up with trial {}", rival.number));
}

}  // namespace glmfeed::trainer
