#include "trainer/tune/trial_scheduler.hpp"

#include <list>
#include <unordered_set>

#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "trainer/fit/solver_driver.hpp"
#include "trainer/tune/alpha_path.hpp"
#include "trainer/tune/running_trial.hpp"

namespace glmfeed::trainer {
namespace {

std::set<double> powers_to_score(const std::vector<Candidate>& group, const Search& search) {
  std::set<double> powers;
  for (const Candidate& candidate : group) {
    if (search.lacks(candidate.trial)) powers.insert(candidate.fit.spec.likelihood.power());
  }
  return powers;
}

// Trials with neighbouring alphas, which share a lead for each fold.
struct Chain {
  const Trial* first = nullptr;
  size_t capacity = 0;
  std::vector<double> alphas;
  std::vector<std::shared_ptr<FoldFit>> leads;  // From its first trial's start to its last one's.
  size_t unopened = 0;
};

class TrialScheduler {
 public:
  TrialScheduler(std::vector<Candidate> group, ProblemBuilder& builder, const TuneOptions& options,
                 Search& search)
      : group_(std::move(group)), builder_(builder), options_(options), search_(search) {
    lay_out_paths();
    std::ranges::stable_sort(group_, std::greater{},
                             [](const Candidate& c) { return c.trial.alpha; });
    for (const Candidate& candidate : group_) {
      add_to_chain(candidate);
      if (search.lacks(candidate.trial)) queue_.push_back(&candidate);
    }
  }

  void run(const std::function<void()>& save) {
    while (!search_.has_reached(options_.target_score)) {
      start_fits();
      if (trials_.empty()) return;
      if (count_wanting(Rows::sample) > 0 || !score_aucs()) advance();
      settle();
      if (std::erase_if(trials_, std::mem_fn(&RunningTrial::has_ended)) > 0) save();
    }
  }

 private:
  void lay_out_paths() {
    std::map<double, AlphaPath> paths;  // By power or theta.
    for (Candidate& candidate : group_) {
      if (!candidate.path_place) continue;
      ModelSpec& spec = candidate.fit.spec;
      const double shape = spec.likelihood.shape;
      if (!paths.contains(shape)) paths.try_emplace(shape, maker_.problem(spec, {}), passes_);
      candidate.trial.alpha = spec.alpha = paths.at(shape).at(*candidate.path_place, spec.l1_ratio);
    }
  }

  // Chains follow from the whole group, so that no shard or resumption changes a trial's start.
  void add_to_chain(const Candidate& candidate) {
    const Trial& trial = candidate.trial;
    if (trial.alpha == 0) return;  // Only a cold start leaves an aliased feature at 0.
    const auto found = std::ranges::find_if(chains_, [&](const Chain& chain) {
      return chain.alphas.size() < chain.capacity && chain.first->shares_path(trial);
    });
    Chain& chain = found != chains_.end()
                       ? *found
                       : chains_.emplace_back(Chain{&trial, maker_.trials_per_lead(candidate.fit)});
    chain.alphas.push_back(trial.alpha);
    chain.unopened += search_.lacks(trial) ? 1 : 0;
    chain_of_[trial.number] = &chain;
  }

  void open(const Candidate& candidate) {
    const auto found = chain_of_.find(candidate.trial.number);
    Chain* const chain =
        found != chain_of_.end() && found->second->alphas.size() > 1 ? found->second : nullptr;
    std::vector<FoldFit> fits;
    for (int32_t fold = 0; fold <= search_.folds; ++fold) {
      const FoldChoice rows =
          fold < search_.folds ? statistics_.folds()->training_for(fold) : FoldChoice{};
      if (chain != nullptr && std::ssize(chain->leads) == fold) {
        chain->leads.push_back(
            std::make_shared<FoldFit>(maker_.make_lead(candidate.fit, chain->alphas, rows)));
      }
      fits.push_back({candidate.fit, rows, chain != nullptr ? chain->leads[fold] : nullptr});
    }
    if (chain != nullptr && --chain->unopened == 0) chain->leads.clear();
    trials_.emplace_back(candidate.trial, std::move(fits));
  }

  std::vector<FoldFit*> running() {
    std::vector<FoldFit*> fits;
    std::unordered_set<const FoldFit*> seen;
    for (RunningTrial& trial : trials_) {
      for (FoldFit* fit : trial.fits()) {
        if (fit->run && seen.insert(fit).second) fits.push_back(fit);
      }
    }
    return fits;
  }

  void start_fits() {
    int64_t used = 0;
    for (const FoldFit* fit : running()) used += fit->run->bytes;
    if (used == 0) passes_.close_minibatches();  // A new cohort begins.
    for (auto trial = trials_.begin(); maker_.takes_more() && used < budget_; ++trial) {
      if (trial == trials_.end()) {
        if (opened_ == queue_.size() || std::ssize(trials_) >= options_.trials_at_once) return;
        open(*queue_[opened_++]);
        trial = std::prev(trials_.end());
      }
      for (FoldFit* fit : trial->fits()) {
        if (!fit->is_ready() || !maker_.takes_more()) continue;
        const auto spare = used == 0 ? std::nullopt : std::optional(budget_ - used);
        if (!maker_.try_start(*fit, spare)) return;
        if (fit->run) used += fit->run->bytes;
      }
    }
  }

  size_t count_wanting(Rows rows) {
    return std::ranges::count(running(), rows,
                              [](const FoldFit* fit) { return fit->run->wanted_rows(); });
  }

  std::vector<ScoredFit*> scored_fits() {
    std::vector<ScoredFit*> all;
    for (RunningTrial& trial : trials_) {
      for (ScoredFit& scored_fit : trial.scored_fits()) all.push_back(&scored_fit);
    }
    return all;
  }

  // The queries that score fits on their held-out rows, in the next pass.
  [[nodiscard]] std::vector<SumRequest> scoring_requests(
      const std::vector<ScoredFit*>& waiting) const {
    std::vector<SumRequest> requests;
    for (ScoredFit* fit : waiting) {
      requests.push_back({scorer_.ask(*fit), FoldChoice::only(fit->fold),
                          [fit](const Sums& sums) { fit->held_out = sums; }});
      if (!scorer_.needs_dispersion(*fit)) continue;
      requests.push_back({scorer_.ask(*fit), FoldChoice::without(fit->fold),
                          [fit](const Sums& sums) { fit->training = sums; }});
    }
    return requests;
  }

  std::optional<Rows> step() {
    const std::vector<FoldFit*> fits = running();
    std::vector<SolverRun*> runs(fits.size());
    std::ranges::transform(fits, runs.begin(), [](FoldFit* fit) { return fit->run.get(); });
    std::vector<ScoredFit*> waiting;
    if (!scorer_.ranks()) waiting = scored_fits();
    const std::optional<Rows> rows = driver_.step(runs, scoring_requests(waiting));
    for_each_index(fits.size(), rows == Rows::minibatch ? 1 : threads_,
                   [&](size_t i) { maker_.update(*fits[i]); });
    if (rows == Rows::all) {
      for_each_index(waiting.size(), threads_, [&](size_t i) { scorer_.score(*waiting[i]); });
    }
    if (rows == Rows::all || (rows == Rows::minibatch && !passes_.is_within_pass())) note_pass();
    return rows;
  }

  // Makes one sweep, or steps through minibatches until the pass ends or a fit wants other rows.
  void advance() {
    const size_t fits = running().size();
    while (step() == Rows::minibatch && passes_.is_within_pass()) {
      if (count_wanting(Rows::minibatch) != fits) return;
    }
  }

  // AUCs take a sweep of their own, so they wait until it would serve half of the open trials.
  bool score_aucs() {
    if (!scorer_.ranks()) return false;
    const std::vector<ScoredFit*> waiting = scored_fits();
    if (waiting.empty()) return false;
    if (2 * waiting.size() < trials_.size() * search_.folds && !running().empty()) return false;
    scorer_.rank(waiting);
    return true;
  }

  void note_pass() {
    for (RunningTrial& trial : trials_) trial.note_pass();
    passes_.record_as(fmt::format("{} of {} trials running, {} ended", trials_.size(),
                                  search_.own_size(), search_.trials.size()));
  }

  // A descent may pass through better scores than it ends with, so only its final score can prune.
  void prune() {
    const Metric metric = search_.metric;
    const Trial* rival = search_.choose(Pick::best);
    for (const RunningTrial& trial : trials_) {
      const double loss = loss_sign(metric) * trial.trial().score();
      const bool counts = trial.has_ended() || is_stochastic(queue_[0]->fit.method);
      if (counts && loss < (rival != nullptr ? loss_sign(metric) * rival->score() : HUGE_VAL)) {
        rival = &trial.trial();
      }
    }
    if (rival == nullptr) return;
    for (RunningTrial& trial : trials_) trial.prune_against(*rival, metric);
  }

  void settle() {
    for (RunningTrial& trial : trials_)
      trial.advance(scorer_, options_.prunes, options_.is_per_output);
    if (options_.prunes) prune();
    for (const RunningTrial& trial : trials_) {
      if (trial.has_ended()) search_.add(trial.trial());
    }
    search_.passes = passes_.count();
  }

  std::vector<Candidate> group_;
  ProblemBuilder& builder_;
  const TuneOptions& options_;
  Search& search_;
  Passes& passes_ = builder_.passes();
  int64_t threads_ = builder_.options().threads;
  FoldStatistics statistics_{builder_, options_, powers_to_score(group_, search_), search_};
  FitMaker maker_{builder_, statistics_};
  FoldScorer scorer_{builder_, statistics_, search_};
  SolverDriver driver_{passes_,
                       {.folds = statistics_.folds(),
                        .threads = threads_,
                        .divides_queries = true,
                        .scoring_is_pass = true,
                        .minibatches_are_filtered = maker_.filters_minibatches()}};
  std::list<Chain> chains_;
  std::map<int64_t, Chain*> chain_of_;   // By a trial's number.
  std::vector<const Candidate*> queue_;  // Those to run, in order.
  size_t opened_ = 0;
  int64_t budget_ = usable_memory_bytes() / 4;
  std::list<RunningTrial> trials_;
};

}  // namespace

void run_trials(std::vector<Candidate> group, ProblemBuilder& builder, const TuneOptions& options,
                Search& search, const std::function<void()>& save) {
  TrialScheduler(std::move(group), builder, options, search).run(save);
}

}  // namespace glmfeed::trainer
