#include "trainer/tune/trial_scheduler.hpp"

#include <list>
#include <unordered_set>

#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "trainer/fit/solver_driver.hpp"
#include "trainer/tune/running_trial.hpp"

namespace glmfeed::trainer {
namespace {

constexpr double lead_tolerance = 1e-3;
constexpr int64_t max_lead_passes = 6;

class TrialScheduler {
 public:
  TrialScheduler(std::vector<TrialSpec> trial_specs, const SearchContext& context)
      : context_(context),
        trial_specs_(std::move(trial_specs)),
        driver_(context.passes, {.folds = context.folds,
                                 .threads = context.threads,
                                 .divides_queries = true,
                                 .scoring_is_pass = true,
                                 .minibatches_are_filtered = context.maker.filters_minibatches()}) {
  }

  void run() {
    while (!context_.search.has_reached(context_.options.target_score)) {
      start_fits();
      if (trials_.empty()) return;
      if (count_wanting(Rows::sample) > 0 || !score_aucs()) advance();
      settle();
    }
  }

 private:
  void open(const TrialSpec& trial_spec) {
    const bool has_lead = trial_spec.lead && context_.maker.wants_lead(trial_spec.fit);
    std::vector<std::shared_ptr<FoldFit>> fits;
    std::vector<std::shared_ptr<FoldFit>> leads;
    for (int32_t fold = 0; fold <= context_.folds->count; ++fold) {
      const FoldChoice rows =
          fold < context_.folds->count ? FoldChoice::without(fold) : FoldChoice{};
      if (has_lead) leads.push_back(lead_for(trial_spec.fit, *trial_spec.lead, rows));
      fits.push_back(std::make_shared<FoldFit>(trial_spec.fit, rows, FoldFit::Role::trial,
                                               has_lead ? leads.back() : nullptr));
    }
    trials_.emplace_back(trial_spec.trial, std::move(fits), std::move(leads));
  }

  std::shared_ptr<FoldFit> lead_for(FitOptions options, TrialSpec::Lead lead, FoldChoice rows) {
    std::weak_ptr<FoldFit>& known = leads_[{lead.number, rows.fold}];
    if (auto fit = known.lock()) return fit;
    options.spec.alpha = lead.alpha;
    options.tolerance = lead_tolerance;
    options.max_passes = max_lead_passes;
    auto fit = std::make_shared<FoldFit>(std::move(options), rows, FoldFit::Role::lead);
    known = fit;
    return fit;
  }

  [[nodiscard]] std::vector<FoldFit*> running() const {
    std::vector<FoldFit*> fits;
    std::unordered_set<const FoldFit*> seen;
    for (const RunningTrial& trial : trials_) {
      for (FoldFit* fit : trial.fits()) {
        if (fit->run() != nullptr && seen.insert(fit).second) fits.push_back(fit);
      }
    }
    return fits;
  }

  void start_fits() {
    int64_t used = 0;
    for (const FoldFit* fit : running()) used += fit->bytes();
    if (used == 0) context_.maker.begin_cohort();
    for (auto trial = trials_.begin(); context_.maker.takes_more() && used < budget_; ++trial) {
      if (trial == trials_.end()) {
        if (opened_ == trial_specs_.size() ||
            std::ssize(trials_) >= context_.options.trials_at_once)
          return;
        open(trial_specs_[opened_++]);
        trial = std::prev(trials_.end());
      }
      for (FoldFit* fit : trial->fits()) {
        if (!fit->is_ready() || !context_.maker.takes_more()) continue;
        const auto spare = used == 0 ? std::nullopt : std::optional(budget_ - used);
        if (!context_.maker.try_start(*fit, spare)) return;
        used += fit->bytes();
      }
    }
  }

  [[nodiscard]] size_t count_wanting(Rows rows) const {
    return std::ranges::count(running(), rows,
                              [](const FoldFit* fit) { return fit->run()->wanted_rows(); });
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
      requests.push_back({context_.scorer.ask(*fit), FoldChoice::only(fit->fold),
                          [fit](const Sums& sums) { fit->held_out = sums; }});
      if (!context_.scorer.needs_dispersion(*fit)) continue;
      requests.push_back({context_.scorer.ask(*fit), FoldChoice::without(fit->fold),
                          [fit](const Sums& sums) { fit->training = sums; }});
    }
    return requests;
  }

  std::optional<Rows> step() {
    const std::vector<FoldFit*> fits = running();
    std::vector<SolverRun*> runs(fits.size());
    std::ranges::transform(fits, runs.begin(), &FoldFit::run);
    std::vector<ScoredFit*> waiting;
    if (!context_.scorer.ranks()) waiting = scored_fits();
    const std::optional<Rows> rows = driver_.step(runs, scoring_requests(waiting));
    for_each_index(fits.size(), rows == Rows::minibatch ? 1 : context_.threads,
                   [&](size_t i) { fits[i]->update(); });
    if (rows == Rows::all) {
      for_each_index(waiting.size(), context_.threads,
                     [&](size_t i) { context_.scorer.score(*waiting[i]); });
    }
    if (rows == Rows::all || (rows == Rows::minibatch && !context_.passes.is_within_pass()))
      note_pass();
    return rows;
  }

  // Makes one sweep, or steps through minibatches until the pass ends or a fit wants other rows.
  void advance() {
    const size_t fits = running().size();
    while (step() == Rows::minibatch && context_.passes.is_within_pass()) {
      if (count_wanting(Rows::minibatch) != fits) return;
    }
  }

  // AUCs take a sweep of their own, so they wait until it would serve half of the open trials.
  bool score_aucs() {
    if (!context_.scorer.ranks()) return false;
    const std::vector<ScoredFit*> waiting = scored_fits();
    if (waiting.empty()) return false;
    if (2 * waiting.size() < trials_.size() * context_.folds->count && !running().empty())
      return false;
    context_.scorer.rank(waiting);
    return true;
  }

  void note_pass() {
    for (RunningTrial& trial : trials_) trial.note_pass();
    context_.passes.record_as(fmt::format("{} of {} trials running, {} ended", trials_.size(),
                                          context_.search.own_size(),
                                          context_.search.trials.size()));
  }

  // A descent may pass through better scores than it ends with, so only its final score can prune.
  void prune() {
    const Metric metric = context_.search.metric;
    const Trial* rival = context_.search.choose(Pick::best);
    for (const RunningTrial& trial : trials_) {
      const double loss = loss_sign(metric) * trial.trial().score();
      const bool counts = trial.has_ended() || is_stochastic(trial_specs_[0].fit.method);
      if (counts && loss < (rival != nullptr ? loss_sign(metric) * rival->score() : HUGE_VAL)) {
        rival = &trial.trial();
      }
    }
    for (RunningTrial& trial : trials_) {
      if (rival != nullptr) trial.prune_against(*rival, metric);
    }
  }

  void settle() {
    const TuneOptions& options = context_.options;
    for (RunningTrial& trial : trials_)
      trial.advance(context_.scorer, options.prunes, options.is_per_output);
    if (options.prunes) prune();
    for (const RunningTrial& trial : trials_) {
      if (trial.has_ended()) context_.search.add(trial.trial());
    }
    context_.search.passes = context_.passes.count();
    if (std::erase_if(trials_, std::mem_fn(&RunningTrial::has_ended)) > 0) context_.save();
  }

  const SearchContext& context_;
  std::vector<TrialSpec> trial_specs_;
  SolverDriver driver_;
  size_t opened_ = 0;
  int64_t budget_ = usable_memory_bytes() / 4;
  std::list<RunningTrial> trials_;
  std::map<std::pair<int64_t, int32_t>, std::weak_ptr<FoldFit>> leads_;  // By number and fold.
};

}  // namespace

void run_trials(std::vector<TrialSpec> trial_specs, const SearchContext& context) {
  TrialScheduler(std::move(trial_specs), context).run();
}

}  // namespace glmfeed::trainer
