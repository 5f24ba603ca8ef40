#include "trainer/run/tune/contest.hpp"

#include <list>
#include <unordered_set>

#include "trainer/glm/joint_query.hpp"
#include "trainer/run/tune/entry.hpp"
#include "wire/machine.hpp"
#include "wire/parallel.hpp"

namespace glmfeed {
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

class Contest {
 public:
  Contest(std::vector<Entrant> entrants, const Arena& arena)
      : arena_(arena), entrants_(std::move(entrants)) {}

  void run() {
    while (!arena_.search.has_reached(arena_.options.target_score)) {
      start_fits();
      if (entries_.empty()) return;
      // Those that want the sample go first, so that all can share the next pass.
      if (!answer(Rows::sample) && !rank() && !answer(Rows::all)) walk();
      settle();
    }
  }

 private:
  void open(const Entrant& entrant) {
    const bool has_lead = entrant.lead && arena_.maker.wants_lead(entrant.fit);
    std::vector<std::shared_ptr<FoldFit>> fits;
    std::vector<std::shared_ptr<FoldFit>> leads;
    for (int32_t fold = 0; fold <= arena_.folds->count; ++fold) {
      const FoldChoice rows = fold < arena_.folds->count ? FoldChoice::without(fold) : FoldChoice{};
      if (has_lead) leads.push_back(lead_for(entrant.fit, *entrant.lead, rows));
      fits.push_back(std::make_shared<FoldFit>(entrant.fit, rows, FoldFit::Role::trial,
                                               has_lead ? leads.back() : nullptr));
    }
    entries_.emplace_back(entrant.trial, std::move(fits), std::move(leads));
  }

  std::shared_ptr<FoldFit> lead_for(FitOptions options, Entrant::Lead lead, FoldChoice rows) {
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
    for (const Entry& entry : entries_) {
      for (FoldFit* fit : entry.fits()) {
        if (fit->is_running() && seen.insert(fit).second) fits.push_back(fit);
      }
    }
    return fits;
  }

  void start_fits() {
    int64_t used = 0;
    for (const FoldFit* fit : running()) used += fit->bytes();
    if (used == 0) arena_.maker.begin_cohort();
    for (auto entry = entries_.begin(); arena_.maker.takes_more() && used < budget_; ++entry) {
      if (entry == entries_.end()) {
        if (opened_ == entrants_.size() || std::ssize(entries_) >= arena_.options.trials_at_once)
          return;
        open(entrants_[opened_++]);
        entry = std::prev(entries_.end());
      }
      for (FoldFit* fit : entry->fits()) {
        if (!fit->is_ready() || !arena_.maker.takes_more()) continue;
        const auto spare = used == 0 ? std::nullopt : std::optional(budget_ - used);
        if (arena_.maker.try_start(*fit, spare) == FitMaker::Start::lacks_memory) return;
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
    if (rows != Rows::all || arena_.judge.ranks()) return asks;
    for (Submission* submission : submissions()) {
      asks.push_back({arena_.judge.ask(*submission), FoldChoice::only(submission->fold),
                      [submission](const Sums& sums) { submission->held_out = sums; }});
      if (!arena_.judge.needs_dispersion(*submission)) continue;
      asks.push_back({arena_.judge.ask(*submission), FoldChoice::without(submission->fold),
                      [submission](const Sums& sums) { submission->training = sums; }});
    }
    return asks;
  }

  std::vector<Submission*> submissions() {
    std::vector<Submission*> all;
    for (Entry& entry : entries_) {
      for (Submission& submission : entry.submissions()) all.push_back(&submission);
    }
    return all;
  }

  [[nodiscard]] int64_t count_queries(Rows rows) const {
    if (arena_.feed.placement() == Placement::trainer || rows == Rows::minibatch) return 1;
    int64_t bytes = 0;
    for (const FoldFit* fit : running()) bytes += fit->bytes();
    return std::max(1 + bytes / most_bytes_in_lease,
                    rows == Rows::all ? least_leases / arena_.feed.catalog()->batches() : 1);
  }

  std::vector<Sums> evaluate(const std::vector<Query>& queries) {
    const Rows rows = queries[0].rows;
    if (rows == Rows::sample)
      return arena_.passes.evaluate_sample(queries, arena_.maker.sample_rows());
    if (rows == Rows::minibatch) return {arena_.maker.evaluate_minibatch(queries[0])};
    std::vector<Sums> sums = arena_.passes.evaluate_all(queries);
    for (const Sums& part : sums) {
      const auto empty = std::ranges::find(part.folds, 0, &FoldSize::rows);
      if (empty == part.folds.end()) continue;
      throw input_error(
          "fold {} has no row that is complete and has weight; try other --folds or --fold-by",
          empty - part.folds.begin() + 1);
    }
    return sums;
  }

  // Returns false if nobody asks about such rows.
  bool answer(Rows rows) {
    std::vector<Ask> asks = gather(rows);
    if (asks.empty()) return false;
    const bool is_sifted = rows == Rows::minibatch && arena_.maker.are_minibatches_sifted();
    const size_t count = std::min<size_t>(count_queries(rows), asks.size());
    std::vector<JointQuery> joints(count, JointQuery(is_sifted ? nullptr : arena_.folds));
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
    for_each_index(asks.size(), rows == Rows::minibatch ? 1 : arena_.threads,
                   [&](size_t i) { asks[i].tell(answers[i]); });
    if (rows == Rows::all && !arena_.judge.ranks()) {
      const std::vector<Submission*> answered = submissions();
      for_each_index(answered.size(), arena_.threads,
                     [&](size_t i) { arena_.judge.score(*answered[i]); });
    }
    if (rows == Rows::all || (rows == Rows::minibatch && !arena_.maker.is_within_pass()))
      note_pass();
    return true;
  }

  // Until some fit wants something else.
  void walk() {
    const size_t walkers = running().size();
    const auto walks = [](const FoldFit* fit) { return fit->wanted_rows() == Rows::minibatch; };
    while (answer(Rows::minibatch) && arena_.maker.is_within_pass()) {
      if (std::cmp_not_equal(std::ranges::count_if(running(), walks), walkers)) return;
    }
  }

  // It takes a sweep of its own, so it waits until that serves half of the entries.
  bool rank() {
    if (!arena_.judge.ranks()) return false;
    const std::vector<Submission*> waiting = submissions();
    if (waiting.empty()) return false;
    if (2 * waiting.size() < entries_.size() * arena_.folds->count && !running().empty())
      return false;
    arena_.judge.rank(waiting);
    return true;
  }

  void note_pass() {
    for (Entry& entry : entries_) entry.note_pass();
    arena_.passes.record_as(fmt::format("{} of {} trials running, {} ended", entries_.size(),
                                        arena_.search.own_size(), arena_.search.trials.size()));
  }

  // A descent may pass through better scores than it ends with, so only its end is a yardstick.
  void prune() {
    const Metric metric = arena_.search.metric;
    const Trial* rival = arena_.search.choose(Pick::best);
    for (const Entry& entry : entries_) {
      const double loss = loss_sign(metric) * entry.trial().score();
      const bool counts = entry.has_ended() || is_stochastic(entrants_[0].fit.method);
      if (counts && loss < (rival != nullptr ? loss_sign(metric) * rival->score() : HUGE_VAL)) {
        rival = &entry.trial();
      }
    }
    for (Entry& entry : entries_) {
      if (rival != nullptr) entry.prune_against(*rival, metric);
    }
  }

  void settle() {
    const TuneOptions& options = arena_.options;
    for (Entry& entry : entries_)
      entry.advance(arena_.judge, options.prunes, options.is_per_output);
    if (options.prunes) prune();
    for (const Entry& entry : entries_) {
      if (entry.has_ended()) arena_.search.add(entry.trial());
    }
    arena_.search.passes = arena_.passes.count();
    if (std::erase_if(entries_, std::mem_fn(&Entry::has_ended)) > 0) arena_.save();
  }

  const Arena& arena_;
  std::vector<Entrant> entrants_;
  size_t opened_ = 0;
  int64_t budget_ = usable_memory_bytes() / 4;
  std::list<Entry> entries_;
  std::map<std::pair<int64_t, int32_t>, std::weak_ptr<FoldFit>> leads_;  // By number and fold.
};

}  // namespace

void hold_contest(std::vector<Entrant> entrants, const Arena& arena) {
  Contest(std::move(entrants), arena).run();
}

}  // namespace glmfeed
