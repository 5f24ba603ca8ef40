#include "trainer/solve/lasso_path.hpp"

#include <cmath>

#include "base/serializer.hpp"
#include "trainer/query/multinomial.hpp"

namespace glmfeed::trainer {
namespace {

// A set may gain this many features at once, or this share of those in use if that is more.
constexpr int64_t least_room = 256;
constexpr double room_share = 0.4;
// A range may join a set with this pull, at the smallest alpha.
constexpr double joining_pull = 0.9;
// With a quadratic loss, a member's rows of the Hessian are kept down to this pull.
constexpr double staying_pull = 0.8;
// An alpha starts if its strength is at least this share of the largest gradient outside the set.
constexpr double least_strength_ratio = 0.8;
// A solution is likely to be final if its strength is this multiple of that gradient, or if its
// relative gap was below `safe_gap`. Others are found only to `rough_precision`.
constexpr double safe_strength_ratio = 1.3;
constexpr double safe_gap = 0.03;
constexpr double rough_precision = 1e-3;

bool is_used(const Vector& coefficients, Penalty::Range range) {
  const auto own = std::span(coefficients).subspan(range.first, range.size);
  return std::ranges::count(own, 0.0) < range.size;
}

}  // namespace

LassoPath::LassoPath(const Problem& problem, int64_t output, const Vector& alphas,
                     const SolverSettings& settings)
    : problem_(problem), output_(output), settings_(settings) {
  for (const double alpha : alphas) {
    fits_.push_back(
        {LineSearch(Penalty(problem, output, alpha), problem.outputs[output].null_coefficients)});
  }
  fits_[0].state = State::running;
}

void LassoPath::Fit::list_fields(Fields& field) {
  field("search", search);
  field("state", state);
  field("gap", gap);
  field("best_gap", best_gap);
  field("idle_steps", idle_steps);
}

void LassoPath::list_fields(Fields& field) {
  field("fits", std::span(fits_));
  field("warm_start", warm_start_);
  field("diagonal", [&](Fields& map) { Curvature::list_shared(map, diagonal_); });
  field("set", set_);
  field("phase", phase_);
  field("step_renews", step_renews_);
  field("passes", passes_);
  field("idle_rounds", idle_rounds_);
  field("most_used", most_used_);
  field("is_rough", is_rough_);
  field("cutoff", cutoff_);
  check_saved_coefficients(problem_, best(0).at.coefficients);
}

bool LassoPath::has_ended() const {
  return std::ranges::all_of(fits_, [](const Fit& fit) { return fit.state >= State::converged; });
}

SolverStatus LassoPath::status(size_t i) const {
  const double gap = fits_[i].relative_gap();
  const double digits = std::log10(std::clamp(gap, settings_.tolerance, 1.0) / settings_.tolerance);
  return {best(i).at.objective, gap, has_ended() ? 0 : 1 + std::ceil(digits / 2)};
}

void LassoPath::add_column(Query& query, const Vector& coefficients, SumsWanted wanted,
                           bool with_hessian) const {
  const Output& output = problem_.outputs[output_];
  const size_t first = query.columns.size();
  add_columns({wanted, output.target, output.coding, coefficients}, problem_.classes, query);
  for (int64_t run = 0; with_hessian && run < problem_.runs(); ++run)
    query.columns[first + run].working_set = set_.requests()[run];
}

void LassoPath::ask(Query& query) const {
  if (phase_ == Phase::start) {
    add_column(query, best(0).at.coefficients, SumsWanted::diagonal, false);
    if (warm_start_) add_column(query, *warm_start_, SumsWanted::gradient, false);
  } else if (phase_ == Phase::hessian) {
    add_column(query, best(0).at.coefficients, SumsWanted::gradient, true);
  }
  for (const Fit& fit : fits_) {
    if (phase_ == Phase::step && !fit.search.step.empty())
      add_column(query, fit.search.end(), SumsWanted::gradient, step_renews_);
  }
}

void LassoPath::tell(std::span<const ColumnSums> sums, double weight) {
  if (phase_ == Phase::start) {
    begin(sums, weight);
    return decide();
  }
  const bool has_rows = phase_ == Phase::hessian || step_renews_;
  if (phase_ == Phase::step && !assess_steps(sums, weight)) return;
  if (has_rows && !has_ended()) set_.adopt(sums, weight);
  phase_ == Phase::hessian ? choose_steps() : decide();
}

void LassoPath::begin(std::span<const ColumnSums> sums, double weight) {
  const ColumnSums at_null = join_classes(sums, problem_.runs(), SumsWanted::diagonal);
  for (Fit& fit : fits_) fit.search.begin(at_null, weight);
  diagonal_ = Curvature::from_sums({at_null.curvature, SumsWanted::diagonal, weight},
                                   Penalty(problem_, output_));
  if (!diagonal_->is_sound) throw overflow_error();
  if (std::optional<Vector> start = std::exchange(warm_start_, std::nullopt)) {
    fits_[0].search.try_start(
        std::move(*start),
        join_classes(sums.subspan(problem_.runs()), problem_.runs(), SumsWanted::gradient), weight);
  }
  note_gap(fits_[0]);
}

// Returns false if a step has failed, and the next query is already chosen.
bool LassoPath::assess_steps(std::span<const ColumnSums> sums, double weight) {
  for (Fit& fit : fits_) {
    LineSearch& search = fit.search;
    if (search.step.empty()) continue;
    Iterate end = search.iterate(search.end(),
                                 join_classes(sums, problem_.runs(), SumsWanted::gradient), weight);
    sums = sums.subspan(problem_.runs());
    if (search.accepts(end)) {
      if (!is_newton_) set_.learn(search.step, search.gradient_change(end));
      if (search.at.objective - end.objective > 1e-8 * search.scale()) fit.best_gap = infinity;
      search.at = std::move(end);
      note_gap(fit);
    } else if (!is_quadratic_ && search.shorten(end, 0)) {
      return false;
    } else {
      note_setback(fit);
      if (step_renews_) {  // That Hessian is of the wrong point.
        step_renews_ = false;
        search.step.clear();
        decide();
        return false;
      }
    }
    search.step = {};
  }
  return true;
}

void LassoPath::note_gap(Fit& fit) {
  const int max_idle_steps = is_newton_ ? 4 : 30;
  fit.gap = diagonal_->gap_bound(fit.search.at, fit.search.penalty);
  if (fit.relative_gap() <= settings_.tolerance) {
    fit.state = State::converged;
    passes_ = idle_rounds_ = 0;
  } else if (fit.gap < fit.best_gap / 2) {
    fit.best_gap = fit.gap;
    fit.idle_steps = 0;
  } else if (++fit.idle_steps >= max_idle_steps) {
    note_setback(fit);
  }
}

void LassoPath::note_setback(Fit& fit) {
  if (!set_.is_rough()) fit.state = State::given_up;
  is_rough_ = false;
  fit.idle_steps = 0;
  set_.forget();
}

// The last alpha that has started, if others still wait. Its gradient screens for them.
const LassoPath::Fit* LassoPath::frontier() const {
  const auto waiting = std::ranges::find(fits_, State::waiting, &Fit::state);
  return waiting == fits_.end() ? nullptr : &*std::prev(waiting);
}

LassoPath::Screening LassoPath::screen() const {
  const Penalty& layout = best(0).penalty;
  Screening screening{Vector(layout.ranges()), std::vector<bool>(layout.ranges())};
  std::vector<bool>& is_member = screening.is_member = screening.is_needed;
  for (const int64_t member : set_.members()) is_member[member] = true;
  for (const Fit& fit : fits_) {
    if (fit.state != State::running && &fit != frontier()) continue;
    const LineSearch& search = fit.search;
    const Vector pulls = search.penalty.pulls(search.at.gradient);
    const double unit = 1 / search.penalty.spec().lasso();
    for (int64_t i = 0; i < layout.ranges(); ++i) {
      const double pull = pulls[i] * unit;
      const bool is_in_use = is_used(search.at.coefficients, layout.range(i));
      screening.pulls[i] = std::max(screening.pulls[i], pull);
      if (is_in_use || (!search.step.empty() && is_used(search.step, layout.range(i))))
        screening.is_needed[i] = true;
      double& miss = is_member[i] ? screening.inside : screening.outside;
      miss = std::max(miss, is_in_use && !is_member[i] ? infinity
                            : is_in_use                ? std::abs(pull - 1)
                                                       : pull - 1);
    }
  }
  return screening;
}

double LassoPath::strength_screened() const {
  return (frontier() != nullptr ? *frontier() : fits_.back()).search.penalty.spec().lasso();
}

// Proposes the ranges in use, and those that pull hardest. Returns false if they are too many.
bool LassoPath::propose(const Screening& screening) {
  const Vector& pulls = screening.pulls;
  const double joining =
      joining_pull * fits_.back().search.penalty.spec().lasso() / strength_screened();
  const double staying = is_churning() ? -1 : is_quadratic_ ? staying_pull : joining;
  int64_t used = 0;
  int64_t violators = 0;
  std::vector<int64_t> candidates;
  for (int64_t i = 0; i < std::ssize(pulls); ++i) {
    const int64_t size = best(0).penalty.range(i).size;
    if (screening.is_needed[i]) {
      used += size;
    } else if (pulls[i] > (screening.is_member[i] ? staying : joining)) {
      candidates.push_back(i);
      violators += pulls[i] > 1 ? size : 0;
    }
  }
  const int64_t limit = settings_.plan.max_working_set * problem_.runs();
  // Where that many are in use and more want to be, the set would soon overflow.
  if (used >= limit || (used > limit / 4 && violators > limit)) return false;
  if (phase_ == Phase::hessian)
    idle_rounds_ = used > most_used_ + most_used_ / 20 ? 0 : idle_rounds_ + 1;
  most_used_ = std::max(most_used_, used);
  std::ranges::stable_sort(candidates, {}, [&](int64_t i) { return -pulls[i]; });
  std::vector<bool> is_chosen = screening.is_needed;
  const auto room =
      std::max(least_room, static_cast<int64_t>(room_share * static_cast<double>(used)));
  if (!admit(candidates, screening, is_chosen, room)) return false;
  set_.propose(is_chosen, is_quadratic_ && set_.is_rough() == is_rough_, is_rough_);
  return true;
}

// Chooses candidates in turn while there is room. Returns false if not even the first one fits.
bool LassoPath::admit(const std::vector<int64_t>& candidates, const Screening& screening,
                      std::vector<bool>& is_chosen, int64_t room) {
  const Penalty& layout = best(0).penalty;
  std::vector<int64_t> sizes(problem_.runs(), 1);
  const auto size_of_run = [&](int64_t i) -> int64_t& {
    return sizes[layout.range(i).first / problem_.run_size()];
  };
  for (int64_t i = 0; i < layout.ranges(); ++i)
    size_of_run(i) += is_chosen[i] ? layout.range(i).size : 0;
  cutoff_ = 0;
  for (const int64_t i : candidates) {
    const bool takes_room = !screening.is_member[i] || !(is_quadratic_ || is_churning());
    const int64_t own = layout.range(i).size;
    is_chosen[i] =
        (room > 0 || !takes_room) && size_of_run(i) + own <= settings_.plan.max_working_set;
    if (is_chosen[i]) {
      size_of_run(i) += own;
      room -= takes_room ? own : 0;
    } else if (cutoff_ == 0) {
      cutoff_ = screening.pulls[i] * strength_screened();
    }
  }
  return std::ranges::max(sizes) <= settings_.plan.max_working_set &&
         (candidates.empty() || is_chosen[candidates[0]]);
}

void LassoPath::decide() {
  if (has_ended()) return set_.clear();
  // Where the plan allows a whole Hessian, that ends such a slow fit sooner.
  const bool is_slow = ++passes_ > (is_newton_ ? 30 : 60) && has_hessian(settings_.plan.curvature);
  const Screening screening = screen();
  const double harmless = std::max(settings_.tolerance / 4, is_quadratic_ ? 0 : screening.inside);
  if (!is_slow && set_.size() > 0 && frontier() == nullptr && screening.outside <= harmless &&
      set_.is_rough() == is_rough_) {
    return choose_steps();
  }
  phase_ = Phase::hessian;
  for (Fit& fit : fits_) {
    if (screening.outside > harmless) fit.idle_steps = 0;
  }
  ++passes_;
  if (!is_slow && propose(screening)) return;
  for (Fit& fit : fits_) {
    if (fit.state != State::converged) fit.state = State::given_up;
  }
  set_.clear();
}

// A step need not be precise where new features will undo it, or where the model is only a guide.
double LassoPath::precision(const Fit& fit, bool may_lack_features) const {
  const double gap = std::min(fit.relative_gap(), 1.0);
  const double of_model = is_quadratic_ ? (is_rough_ ? 1e-7 * gap : 0)
                          : is_newton_  ? std::min(gap / 100, gap * gap)
                                        : gap / 100;
  return std::max({settings_.tolerance / 8, 1e-13, std::min(of_model, rough_precision),
                   may_lack_features ? rough_precision * gap : 0});
}

void LassoPath::choose_steps() {
  Vector guess;
  bool has_started_one = false;
  for (size_t i = 0; i < fits_.size(); ++i) {
    Fit& fit = fits_[i];
    LineSearch& search = fit.search;
    const double strength = search.penalty.spec().lasso();
    const bool is_new = fit.state == State::waiting;
    if (fit.state >= State::converged) continue;
    if (is_new && has_started_one && strength < least_strength_ratio * cutoff_) break;
    if (is_new) {
      const LineSearch& before = fits_[i - 1].search;
      guess = before.step.empty() ? before.at.coefficients : before.end();
      fit.state = State::running;
      has_started_one = true;
    }
    const bool may_lack =
        phase_ == Phase::hessian &&
        (is_new ? strength < safe_strength_ratio * cutoff_ : fit.relative_gap() > safe_gap);
    search.step =
        set_.step(search, guess, precision(fit, may_lack && cutoff_ > 0 && !is_churning()),
                  settings_.threads);
    search.failures = 0;
  }
  set_.free_rough_values();
  phase_ = Phase::step;
  const LineSearch& first = best(0);
  // A step that gains so little leaves the Hessian as it is, to about three digits.
  step_renews_ = !is_quadratic_ &&
                 -first.slope(first.at.gradient) > (is_newton_ ? 1e-6 : 1e-3) * first.scale() &&
                 propose(screen());
}

}  // namespace glmfeed::trainer
