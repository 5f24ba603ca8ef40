// Cuts a search into groups of settings with the same rows and valid targets, and runs each group.
#include "trainer/tune/tune.hpp"

#include "trainer/tune/alpha_path.hpp"
#include "trainer/tune/trial_scheduler.hpp"

namespace glmfeed::trainer {
namespace {

// This many neighbouring alphas warm start from one rough fit, their lead.
constexpr size_t trials_per_lead = 4;

// The refit warns about the data. Only a SearchShard, which has no refit, passes warnings on.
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

// Whether targets may be negative, may be 0, or must be positive.
int strictness(const Candidate& candidate) {
  const double power = candidate.fit.spec.likelihood.power();
  return power == 0 ? 0 : power < 2 ? 1 : 2;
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

// Leads follow from the whole search, so that no shard or resumption changes a trial's start.
std::vector<TrialSpec> with_leads(std::vector<Candidate> group) {
  std::ranges::stable_sort(group, std::greater{}, [](const Candidate& c) { return c.trial.alpha; });
  std::vector<TrialSpec> trial_specs;
  std::vector<std::vector<size_t>> chains;
  for (Candidate& candidate : group) {
    const Trial& trial = trial_specs.emplace_back(TrialSpec{candidate.trial, candidate.fit}).trial;
    if (trial.alpha == 0) continue;  // Only a cold start leaves an aliased feature at 0.
    const auto chain = std::ranges::find_if(chains, [&](const std::vector<size_t>& members) {
      return members.size() < trials_per_lead && trial_specs[members[0]].trial.shares_path(trial);
    });
    (chain == chains.end() ? chains.emplace_back() : *chain).push_back(trial_specs.size() - 1);
  }
  for (const std::vector<size_t>& chain : chains) {
    if (chain.size() < 2) continue;
    const Trial& second = trial_specs[chain[1]].trial;
    for (const size_t i : chain) trial_specs[i].lead = {second.number, second.alpha};
  }
  return trial_specs;
}

bool is_wanted(const Search& search, const Trial& trial) {
  return trial.number % search.shard.count == search.shard.index &&
         search.find(trial.number) == nullptr;
}

class Searcher {
 public:
  Searcher(Feed& feed, Evaluator& evaluator, const TuneOptions& options, Search& search,
           const std::function<void()>& save, RunObserver& observer)
      : feed_(feed),
        evaluator_(evaluator),
        options_(options),
        search_(search),
        save_(save),
        observer_(observer, search.shard) {}

  void run() {
    std::erase_if(search_.trials,
                  [](const Trial& trial) { return trial.status == TrialStatus::skipped; });
    give_up_without_density();
    const std::vector<std::vector<Candidate>> groups = make_groups(options_);
    for (const std::vector<Candidate>& group : groups) {
      const auto wants = [&](const Candidate& c) { return is_wanted(search_, c.trial); };
      if (search_.has_reached(options_.target_score) || std::ranges::none_of(group, wants))
        continue;
      try {
        run_group(group);
      } catch (const Error& error) {
        if (groups.size() == 1 || error.fault() != Fault::input) throw;
        for (Candidate candidate : group) {
          if (wants(candidate))
            give_up(std::move(candidate.trial), TrialStatus::failed, error.what());
        }
      }
    }
    for (const Candidate& candidate : options_.candidates) {
      if (!is_wanted(search_, candidate.trial)) continue;
      candidate.is_valid() ? give_up(candidate.trial, TrialStatus::skipped,
                                     "another trial had reached [[target_score]]")
                           : search_.add(candidate.trial);
    }
    save_();
  }

 private:
  void give_up(Trial trial, TrialStatus status, std::string reason) {
    trial.status = status;
    trial.reason = std::move(reason);
    search_.add(std::move(trial));
  }

  void give_up_without_density() {
    if (search_.metric != Metric::log_loss) return;
    for (const Candidate& candidate : options_.candidates) {
      const Likelihood likelihood = candidate.fit.spec.likelihood;
      if (likelihood.is_discrete() || likelihood.power() != 1) continue;
      if (!candidate.is_valid() || !is_wanted(search_, candidate.trial)) continue;
      give_up(candidate.trial, TrialStatus::failed,
              "a power of 1 has no density, so its likelihood cannot be compared; try 1.05, or "
              "[[metric=deviance]], which compares only the means");
    }
  }

  void run_group(std::vector<Candidate> group) {
    if (!has_same_rows(feed_.dataset(), group[0].dataset)) feed_.reopen(group[0].dataset);
    FitOptions common = group[0].fit;
    options_.complete(common);
    ProblemBuilder builder(feed_, evaluator_, common, observer_);
    builder.passes().count_from(search_.passes);
    std::set<double> powers;
    for (const Candidate& candidate : group) {
      if (is_wanted(search_, candidate.trial)) powers.insert(candidate.fit.spec.likelihood.power());
    }
    const FoldStatistics fold_statistics(feed_, builder, options_, common, powers, search_);
    FitMaker maker(feed_, builder, fold_statistics, common);
    std::map<double, AlphaPath> paths;  // By power or theta.
    for (Candidate& candidate : group) {
      if (!candidate.path_place) continue;
      ModelSpec& spec = candidate.fit.spec;
      const double shape = spec.likelihood.shape;
      if (!paths.contains(shape))
        paths.try_emplace(shape, maker.problem(spec, {}), builder.passes());
      candidate.trial.alpha = spec.alpha = paths.at(shape).at(*candidate.path_place, spec.l1_ratio);
    }
    std::vector<TrialSpec> trial_specs = with_leads(std::move(group));
    std::erase_if(trial_specs, [&](const TrialSpec& e) { return !is_wanted(search_, e.trial); });
    const FoldScorer scorer(builder, fold_statistics, search_, common.threads);
    run_trials(std::move(trial_specs), {builder.passes(), maker, scorer, fold_statistics.folds(),
                                        options_, search_, save_, common.threads});
  }

  Feed& feed_;
  Evaluator& evaluator_;
  const TuneOptions& options_;
  Search& search_;
  const std::function<void()>& save_;
  SearchObserver observer_;
};

void check_metric(Metric metric, Likelihood likelihood) {
  const auto require = [&](bool holds, std::string_view what) {
    if (holds) return;
    throw input_error("[[metric={}]] needs {}, not {}", name_of(metric), what,
                      name_of(likelihood.family));
  };
  require(metric != Metric::auc || likelihood.family == Family::binomial, "[[family=binomial]]");
  require(metric != Metric::accuracy || likelihood.has_classes(),
          "[[family=binomial]] or multinomial");
  require(metric != Metric::mcfadden || likelihood.is_discrete(), "a family of counts or classes");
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
  Searcher(feed, evaluator, options, search, save, observer).run();
}

FitOptions prepare_refit(Feed& feed, const TuneOptions& options, const Search& search) {
  const Trial& chosen = *search.choose(search.pick);
  const Candidate& candidate = options.candidates.at(chosen.number);
  if (!has_same_rows(feed.dataset(), candidate.dataset)) feed.reopen(candidate.dataset);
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
