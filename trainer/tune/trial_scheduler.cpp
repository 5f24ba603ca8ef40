#include "trainer/tune/trial_scheduler.hpp"

#include <list>
#include <unordered_set>

#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "trainer/query/joint_query.hpp"
#include "trainer/tune/running_trial.hpp"

namespace glmfeed::trainer {
namespace {

constexpr double lead_tolerance = 1e-3;
constexpr int64_t max_lead_passes = 6;
// Each lease of a pass is some fits on one batch. With this many, every producer finds work.
constexpr int64_t least_leases = 32;
constexpr int64_t most_bytes_in_lease = 256 * mebibyte;  // Of the fits, of which sums are a part.

struct Ask {
  Query query;
  FoldChoice rows;
  std::function<void(const Sums&)> tell;
};

class TrialScheduler {
 public:
  TrialScheduler(std::vector<TrialSpec> trial_specs, const SearchContext& context)
      : context_(context), trial_specs_(std::move(trial_specs)) {}

  void run() {
    while (!context_.search.has_reached(context_.options.target_score)) {
      start_fits();
      if (entries_.empty()) return;
      // Those that want the sample go first, so that all can share the next pass.
      if (!answer(Rows::sample) && !rank() && !answer(Rows::all)) run_minibatches();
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
    entries_.emplace_back(trial_spec.trial, std::move(fits), std::move(leads));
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
    for (const RunningTrial& entry : entries_) {
      for (FoldFit* fit : entry.fits()) {
        if (fit->is_running() && seen.insert(fit).second) fits.push_back(fit);
      }
    }
    return fits;
  }

  void start_fits() {
    int64_t used = 0;
    for (const FoldFit* fit : running()) used += fit->bytes();
    if (used == 0) context_.maker.begin_cohort();
    for (auto entry = entries_.begin(); context_.maker.takes_more() && used < budget_; ++entry) {
      if (entry == entries_.end()) {
        if (opened_ == trial_specs_.size() ||
            std::ssize(entries_) >= context_.options.trials_at_once)
          return;
        open(trial_specs_[opened_++]);
        entry = std::prev(entries_.end());
      }
      for (FoldFit* fit : entry->fits()) {
        if (!fit->is_ready() || !context_.maker.takes_more()) continue;
        const auto spare = used == 0 ? std::nullopt : std::optional(budget_ - used);
        if (context_.maker.try_start(*fit, spare) == FitMaker::Start::lacks_memory) return;
        used += fit->bytes();
      }
    }
  }

  std::vector<Ask> gather(Rows rows) {
    std::vector<Ask> asks;
    for (FoldFit* fit : running()) {
      const Rows wanted = fit->wanted_rows();
      if ((wanted == Rows::scoring ? Rows::all : wanted) != rows) continue;
      asks.push_back(
          {fit->take_query(), fit->rows(), [fit](const Sums& sums) { fit->tell(sums); }});
      asks.back().query.rows = rows;
    }
    if (rows != Rows::all || context_.scorer.ranks()) return asks;
    for (ScoredFit* scored_fit : scored_fits()) {
      asks.push_back({context_.scorer.ask(*scored_fit), FoldChoice::only(scored_fit->fold),
                      [scored_fit](const Sums& sums) { scored_fit->held_out = sums; }});
      if (!context_.scorer.needs_dispersion(*scored_fit)) continue;
      asks.push_back({context_.scorer.ask(*scored_fit), FoldChoice::without(scored_fit->fold),
                      [scored_fit](const Sums& sums) { scored_fit->training = sums; }});
    }
    return asks;
  }

  std::vector<ScoredFit*> scored_fits() {
    std::vector<ScoredFit*> all;
    for (RunningTrial& entry : entries_) {
      for (ScoredFit& scored_fit : entry.scored_fits()) all.push_back(&scored_fit);
    }
    return all;
  }

  [[nodiscard]] int64_t count_queries(Rows rows) const {
    if (context_.feed.placement() == Placement::trainer || rows == Rows::minibatch) return 1;
    int64_t bytes = 0;
    for (const FoldFit* fit : running()) bytes += fit->bytes();
    return std::max(1 + bytes / most_bytes_in_lease,
                    rows == Rows::all ? least_leases / context_.feed.catalog()->batches() : 1);
  }

  std::vector<Sums> evaluate(const std::vector<Query>& queries) {
    const Rows rows = queries[0].rows;
    if (rows == Rows::sample)
      return context_.passes.evaluate_sample(queries, context_.maker.sample_rows());
    if (rows == Rows::minibatch) return {context_.maker.evaluate_minibatch(queries[0])};
    std::vector<Sums> sums = context_.passes.evaluate_all(queries);
    for (const Sums& part : sums) {
      const auto empty = std::ranges::find(part.folds, 0, &data::FoldSize::rows);
      if (empty == part.folds.end()) continue;
      throw input_error(
          "fold {} has no row that is complete and has weight; try other [[folds]] or [[fold_by]]",
          empty - part.folds.begin() + 1);
    }
    return sums;
  }

  // Returns false if nobody asks about such rows.
  bool answer(Rows rows) {
    std::vector<Ask> asks = gather(rows);
    if (asks.empty()) return false;
    const bool is_sifted = rows == Rows::minibatch && context_.maker.are_minibatches_sifted();
    const size_t count = std::min<size_t>(count_queries(rows), asks.size());
    std::vector<JointQuery> joints(count, JointQuery(is_sifted ? nullptr : context_.folds));
    for (size_t i = 0; i < asks.size(); ++i) {
      joints[i * count / asks.size()].add(std::move(asks[i].query),
                                          is_sifted ? FoldChoice{} : asks[i].rows);
    }
    std::vector<Query> queries;
    queries.reserve(count);
    for (JointQuery& joint : joints) queries.push_back(joint.take_query());
    std::vector<Sums> whole = evaluate(queries);
    std::vector<Sums> answers;
    for (size_t i = 0; i < count; ++i) {
      std::ranges::move(joints[i].split(std::move(whole[i])), std::back_inserter(answers));
    }
    for_each_index(asks.size(), rows == Rows::minibatch ? 1 : context_.threads,
                   [&](size_t i) { asks[i].tell(answers[i]); });
    if (rows == Rows::all && !context_.scorer.ranks()) {
      const std::vector<ScoredFit*> answered = scored_fits();
      for_each_index(answered.size(), context_.threads,
                     [&](size_t i) { context_.scorer.score(*answered[i]); });
    }
    if (rows == Rows::all || (rows == Rows::minibatch && !context_.maker.is_within_pass()))
      note_pass();
    return true;
  }

  // Until some fit wants something else.
  void run_minibatches() {
    const size_t walkers = running().size();
    const auto walks = [](const FoldFit* fit) { return fit->wanted_rows() == Rows::minibatch; };
    while (answer(Rows::minibatch) && context_.maker.is_within_pass()) {
      if (std::cmp_not_equal(std::ranges::count_if(running(), walks), walkers)) return;
    }
  }

  // It takes a sweep of its own, so it waits until that serves half of the entries.
  bool rank() {
    if (!context_.scorer.ranks()) return false;
    const std::vector<ScoredFit*> waiting = scored_fits();
    if (waiting.empty()) return false;
    if (2 * waiting.size() < entries_.size() * context_.folds->count && !running().empty())
      return false;
    context_.scorer.rank(waiting);
    return true;
  }

  void note_pass() {
    for (RunningTrial& entry : entries_) entry.note_pass();
    context_.passes.record_as(fmt::format("{} of {} trials running, {} ended", entries_.size(),
                                          context_.search.own_size(),
                                          context_.search.trials.size()));
  }

  // A descent may pass through better scores than it ends with, so only its end is a yardstick.
  void prune() {
    const Metric metric = context_.search.metric;
    const Trial* rival = context_.search.choose(Pick::best);
    for (const RunningTrial& entry : entries_) {
      const double loss = loss_sign(metric) * entry.trial().score();
      const bool counts = entry.has_ended() || is_stochastic(trial_specs_[0].fit.method);
      if (counts && loss < (rival != nullptr ? loss_sign(metric) * rival->score() : HUGE_VAL)) {
        rival = &entry.trial();
      }
    }
    for (RunningTrial& entry : entries_) {
      if (rival != nullptr) entry.prune_against(*rival, metric);
    }
  }

  void settle() {
    const TuneOptions& options = context_.options;
    for (RunningTrial& entry : entries_)
      entry.advance(context_.scorer, options.prunes, options.is_per_output);
    if (options.prunes) prune();
    for (const RunningTrial& entry : entries_) {
      if (entry.has_ended()) context_.search.add(entry.trial());
    }
    context_.search.passes = context_.passes.count();
    if (std::erase_if(entries_, std::mem_fn(&RunningTrial::has_ended)) > 0) context_.save();
  }

  const SearchContext& context_;
  std::vector<TrialSpec> trial_specs_;
  size_t opened_ = 0;
  int64_t budget_ = usable_memory_bytes() / 4;
  std::list<RunningTrial> entries_;
  std::map<std::pair<int64_t, int32_t>, std::weak_ptr<FoldFit>> leads_;  // By number and fold.
};

}  // namespace

void run_trials(std::vector<TrialSpec> trial_specs, const SearchContext& context) {
  TrialScheduler(std::move(trial_specs), context).run();
}

}  // namespace glmfeed::trainer
