// Cuts a search into groups of settings with the same rows and valid targets, and runs each group.
#include "trainer/tune/tune.hpp"

#include <set>

#include "trainer/tune/trial_scheduler.hpp"

namespace glmfeed::trainer {
namespace {

// The refit warns about the data. Only a shard of a search, which has no refit, passes warnings on.
class SearchObserver final : public RunObserver {
 public:
  SearchObserver(RunObserver& inner, SearchShard shard) : inner_(inner), shard_(shard) {}
  void warn(const std::string& line) override {
    if (shard_.count > 1 && warnings_.insert(line).second) inner_.warn(line);
  }
  void poll() override { inner_.poll(); }
  void log(const std::string& line) override { inner_.log(line); }
  void progress(const Progress& progress) override { inner_.progress(without_fit(progress)); }
  void pass_done(const Progress& progress) override { inner_.pass_done(without_fit(progress)); }

 private:
  static Progress without_fit(Progress progress) {
    progress.objective = progress.relative_gap = progress.time_left = std::nullopt;
    return progress;
  }

  RunObserver& inner_;
  SearchShard shard_;
  std::set<std::string> warnings_;
};

std::vector<Candidate> valid_candidates(const TuneOptions& options) {
  std::vector<Candidate> valid;
  std::ranges::copy_if(options.candidates, std::back_inserter(valid), &Candidate::is_valid);
  return valid;
}

// 0 if targets may be negative, 1 if they may be 0, and 2 if they must be positive.
int strictness(const Candidate& candidate) {
  const Likelihood likelihood = candidate.fit.spec.likelihood;
  return likelihood.allows_negative() ? 0 : likelihood.allows_zero() ? 1 : 2;
}

bool has_same_rows(const data::Dataset& a, const data::Dataset& b) {
  const auto design = [](const data::SpikeOptions& spikes) {
    return std::tuple(spikes.basis.name, spikes.basis.lags,
                      std::max(spikes.lead_bins, spikes.basis.lags));
  };
  return !a.spikes || !b.spikes || design(*a.spikes) == design(*b.spikes);
}

std::vector<std::vector<Candidate>> make_groups(const TuneOptions& options) {
  std::vector<Candidate> valid = valid_candidates(options);
  int64_t lead = 0;
  for (const Candidate& candidate : valid) {
    if (const auto& spikes = candidate.dataset.spikes) lead = std::max(lead, spikes->basis.lags);
  }
  std::vector<std::vector<Candidate>> groups;
  for (Candidate& candidate : valid) {
    if (auto& spikes = candidate.dataset.spikes) spikes->lead_bins = lead;
    auto group = std::ranges::find_if(groups, [&](const std::vector<Candidate>& others) {
      return has_same_rows(others[0].dataset, candidate.dataset) &&
             strictness(others[0]) == strictness(candidate);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(candidate));
  }
  return groups;
}

void give_up(Search& search, Trial trial, TrialStatus status, std::string reason) {
  if (!search.lacks(trial)) return;
  trial.status = status;
  trial.reason = std::move(reason);
  search.add(std::move(trial));
}

void give_up_without_density(const TuneOptions& options, Search& search) {
  if (search.metric != Metric::log_loss) return;
  for (const Candidate& candidate : options.candidates) {
    const Likelihood likelihood = candidate.fit.spec.likelihood;
    if (!candidate.is_valid() || likelihood.is_discrete() || likelihood.power() != 1) continue;
    give_up(search, candidate.trial, TrialStatus::failed,
            "a power of 1 has no density, so its likelihood cannot be compared; try 1.05, or "
            "[[metric=deviance]], which compares only the means");
  }
}

void check_metric(Metric metric, Likelihood likelihood) {
  const auto require = [&](bool holds, std::string_view what) {
    if (holds) return;
    throw input_error("[[metric={}]] needs {}, not {}", name_of(metric), what,
                      name_of(likelihood.family));
  };
  require(metric != Metric::auc || likelihood.family == Family::binomial, "[[family=binomial]]");
  require(metric != Metric::accuracy || likelihood.has_classes(),
          "[[family=binomial]] or [[=multinomial]]");
  require(metric != Metric::mcfadden || likelihood.is_discrete(), "a family of counts or classes");
}

// A card holds batches by their numbers, which then stand for other rows.
void switch_rows(Feed& feed, Evaluator& evaluator, const data::Dataset& dataset) {
  if (has_same_rows(feed.dataset(), dataset)) return;
  feed.reopen(dataset);
  evaluator.drop_held();
}

}  // namespace

data::Dataset first_dataset(const TuneOptions& options) {
  return make_groups(options)[0][0].dataset;
}

// Deviances of different shapes cannot be compared, so likelihoods are. If the user wants another
// metric, one shape scores all: the middle one of those that allow the most targets.
Search begin_search(const TuneOptions& options) {
  const std::vector<Candidate> valid = valid_candidates(options);
  const int loosest = strictness(std::ranges::min(valid, {}, strictness));
  const FitOptions& first = valid[0].fit;
  std::vector<double> shapes;
  bool has_many_shapes = first.estimates_theta;
  for (const Candidate& candidate : valid) {
    const double shape = candidate.fit.spec.likelihood.shape;
    has_many_shapes = has_many_shapes || shape != first.spec.likelihood.shape;
    if (strictness(candidate) == loosest) shapes.push_back(shape);
  }
  std::ranges::sort(shapes);
  const Metric usual = has_many_shapes ? Metric::log_loss : Metric::deviance;
  Search search{.metric = options.metric.value_or(usual),
                .folds = options.folds.value_or(Search().folds),
                .fold_by = options.fold_kind == FoldKind::group
                               ? valid[0].dataset.group
                               : std::string(name_of(options.fold_kind)),
                .pick = options.pick,
                .size = std::ssize(options.candidates),
                .shard = options.shard};
  check_metric(search.metric, first.spec.likelihood);
  if (has_many_shapes && search.metric != Metric::log_loss) {
    search.scored_shape = shapes[(shapes.size() - 1) / 2];
  }
  return search;
}

void run_search(Feed& feed, Evaluator& evaluator, const TuneOptions& options, Search& search,
                const std::function<void()>& save, RunObserver& observer) {
  SearchObserver quiet(observer, search.shard);
  std::erase_if(search.trials,
                [](const Trial& trial) { return trial.status == TrialStatus::skipped; });
  give_up_without_density(options, search);
  const auto is_wanted = [&](const Candidate& candidate) { return search.lacks(candidate.trial); };
  const std::vector<std::vector<Candidate>> groups = make_groups(options);
  for (const std::vector<Candidate>& group : groups) {
    if (search.has_reached(options.target_score) || std::ranges::none_of(group, is_wanted))
      continue;
    try {
      switch_rows(feed, evaluator, group[0].dataset);
      FitOptions common = group[0].fit;
      options.complete(common);
      common.drops_separated = false;  // Trials may have a penalty, and the refit drops its own.
      ProblemBuilder builder(feed, evaluator, common, quiet);
      builder.passes().count_from(search.passes);
      run_trials(group, builder, options, search, save);
    } catch (const Error& error) {
      if (groups.size() == 1 || error.fault() != Fault::input) throw;
      for (const Candidate& candidate : group)
        give_up(search, candidate.trial, TrialStatus::failed, error.what());
    }
  }
  for (const Candidate& candidate : options.candidates) {
    if (!is_wanted(candidate)) continue;
    candidate.is_valid() ? give_up(search, candidate.trial, TrialStatus::skipped,
                                   "another trial had reached [[target_score]]")
                         : search.add(candidate.trial);
  }
  save();
}

FitOptions prepare_refit(Feed& feed, Evaluator& evaluator, const TuneOptions& options,
                         const Search& search) {
  const Trial& chosen = *search.choose(search.pick);
  const Candidate& candidate = options.candidates.at(chosen.number);
  switch_rows(feed, evaluator, candidate.dataset);
  FitOptions own = candidate.fit;
  own.spec.alpha = chosen.alpha;
  options.complete(own);
  for (int64_t target = 0; target < std::ssize(chosen.output_scores); ++target) {
    const Trial* best = search.choose(search.pick, target);
    const Trial& taken = best != nullptr ? *best : chosen;
    own.output_penalties[output_name(feed.catalog()->manifest(), target)] = {taken.alpha,
                                                                             taken.l1_ratio};
  }
  return own;
}

}  // namespace glmfeed::trainer
