// Drives a stochastic run from pass to pass: when to slow down, go back or stop, and which
// coefficients to keep.
#include <cmath>
#include <deque>

#include "base/serializer.hpp"
#include "trainer/solve/convergence_test.hpp"
#include "trainer/solve/stochastic/stepper.hpp"

namespace glmfeed::trainer {
namespace {

// Noise alone may leave a model this many times worse than the intercept.
constexpr double tolerated_excess = 1.05;

class StochasticSolver final : public Solver {
 public:
  StochasticSolver(Problem problem, StochasticSettings settings)
      : problem_(std::move(problem)), settings_(std::move(settings)) {
    monitor_.start(stepper_.estimate(), 0, 0);
    null_ = best_ = latest_ = monitor_.finish();
    if (!std::isfinite(null_.point.objective)) throw overflow_error();
    const StepSize& step_size = stepper_.step_sizes().outputs[0];
    sgd_trace_ = {settings_.method == Method::hogwild ? 1 : settings_.minibatch,
                  options_.step.value_or(step_size.step), step_size.momentum,
                  stepper_.step_sizes().schedule};
    sgd_trace_.began = began_;
    sgd_trace_.safe_step = step_size.safe_step;
  }

  void start_from(const Coefficients& coefficients) override { stepper_.restart(coefficients); }

  std::optional<Query> ask() override {
    while (!claims_.empty() && !monitor_.may_reach(claims_.front(), target_)) claims_.pop_front();
    if (is_pass_unscored_) return score(Asked::pass, {latest_});
    if (doubted_) return score(Asked::doubt, {*doubted_, best_});
    if (!claims_.empty()) return score(Asked::claim, {claims_.front()});
    if (polished_) return score(Asked::polish, {*polished_});
    if (result_) return std::nullopt;
    if (stop_) return score(Asked::ending, {kept(), anchor_ ? anchor_->snapshot : best_, null_});
    if (needs_anchor_ && !anchor_) return score(Asked::anchor, {latest_, null_});
    if (needs_anchor_) return score(Asked::anchor, {latest_});
    asked_ = Asked::step;
    Query query = stepper_.ask();
    const bool is_last = steps_ + 1 == settings_.queries_in_pass;
    will_score_pass_ = is_last && !settings_.is_probe_whole && settings_.method != Method::svrg &&
                       settings_.scores_pass();
    query.minibatch.ends_pass = is_last && !will_score_pass_;
    return query;
  }

  void tell(const Sums& sums) override {
    if (asked_ == Asked::step) return take_step(sums);
    const ScoredSnapshot first = read(sums, 0);
    if (asked_ == Asked::pass) return take_pass_score(first);
    if (asked_ == Asked::anchor && !anchor_) anchor_ = read(sums, scored_.size() - 1);
    if (asked_ == Asked::anchor) return take_anchor(first);
    if (asked_ == Asked::doubt) return settle_doubt(first, read(sums, 1));
    if (asked_ == Asked::claim) return settle_claim(first);
    if (asked_ == Asked::ending) return end_with(sums);
    if (result_ && first.objective <= result_->objective) result_ = first;
    polished_.reset();
  }

  void list_fields(Fields& field) override {
    field("stepper", stepper_);
    field("monitor", monitor_);
    field("backoff", [&](Fields& map) { stepper_.list_backoff(map); });
    field("began", sgd_trace_.began);
    field("target", sgd_trace_.target);
    field("best_pass", sgd_trace_.best_pass);
    field("passes", passes_);
    field("steps", steps_);
    field("is_pass_unscored", is_pass_unscored_);
    field("null", null_);
    field("best", best_);
    field("latest", latest_);
    field("doubted", doubted_);
    field("probe_misleads", probe_misleads_);
    field("pass_end_objective", pass_end_objective_);
    field("claims", claims_);
    field("scores", scores_);
    field("best_validated", best_validated_);
    field("best_validation_loss", best_validation_loss_);
    field("passes_without_gain", passes_without_gain_);
    field("needs_anchor", needs_anchor_);
    field("anchor", anchor_);
    field("gap", gap_);
    field("stop", stop_);
    field("result", result_);
    field("polished", polished_);
  }

  [[nodiscard]] SolverStatus status() const override {
    return {result_ ? result_->objective : monitor_.objective(latest_), gap_,
            static_cast<double>(settings_.max_passes - passes_), scores_};
  }

  [[nodiscard]] Solution solution() const override {
    const ScoredSnapshot& result = result_.value();  // NOLINT(*-unchecked-optional-access)
    Solution solution{stop_.value_or(Stop::max_passes), 0, *result.snapshot.coefficients};
    solution.losses = result.losses;
    solution.likelihood = problem_.spec.likelihood;
    SgdTrace& sgd_trace = solution.sgd_trace.emplace(sgd_trace_);
    sgd_trace.iterations = stepper_.iterations();
    sgd_trace.trace = monitor_.trace();
    std::erase_if(sgd_trace.trace, [&](const TracePoint& point) {
      return sgd_trace.target && point.pass > sgd_trace.target->pass;
    });
    return solution;
  }

  [[nodiscard]] Coefficients coefficients() const override {
    return *(result_ ? result_->snapshot : latest_).coefficients;
  }

 private:
  // What the last query was for. All but `step` sum over all rows.
  enum class Asked {
    step,    // A minibatch's gradient.
    pass,    // The loss at the end of a pass.
    anchor,  // SVRG's full gradient.
    doubt,   // Whether a rise of the loss on the probe is real.
    claim,   // Whether a snapshot has reached the target loss.
    ending,  // Which snapshot to return.
    polish,  // Whether the lasso's exact zeros leave the result as good.
  };

  [[nodiscard]] const Snapshot& kept() const {
    return stop_ == Stop::diverged ? best_ : best_validated_ ? *best_validated_ : latest_;
  }

  Query score(Asked asked, std::vector<Snapshot> snapshots) {
    asked_ = asked;
    const auto is_same = [](const Snapshot& a, const Snapshot& b) {
      return a.coefficients == b.coefficients;
    };
    snapshots.erase(std::unique(snapshots.begin(), snapshots.end(), is_same), snapshots.end());
    Query query = problem_.query(asked == Asked::anchor ? Rows::all : Rows::scoring);
    for (const Snapshot& snapshot : snapshots) outputs_.add(*snapshot.coefficients, query);
    query.minibatch.ends_pass = asked == Asked::pass;
    query.is_for_loss =
        asked != Asked::anchor && asked != Asked::ending && !problem_.spec.has_lasso();
    scored_ = std::move(snapshots);
    return query;
  }

  [[nodiscard]] ScoredSnapshot read(const Sums& sums, size_t position) const {
    const size_t first = position * outputs_.set_size();
    ScoredSnapshot scored{outputs_.value(sums, first, *scored_[position].coefficients),
                          scored_[position]};
    for (size_t k = 0; k < outputs_.size(); ++k) {
      scored.gradients.push_back(
          scaled(1 / sums.weight, outputs_.sums_of(sums, first, k).gradient));
    }
    return scored;
  }

  // A snapshot is assessed when the next is taken, so that the probe's timing changes no result.
  void take_step(const Sums& sums) {
    stepper_.tell(sums);
    is_pass_unscored_ = will_score_pass_;
    const int64_t all = settings_.queries_in_pass;
    ++steps_;
    if (steps_ * snapshots_in_pass / all == (steps_ - 1) * snapshots_in_pass / all) return;
    if (monitor_.is_busy()) assess(monitor_.finish());
    const bool measures_noise = stepper_.before_snapshot();
    monitor_.start(
        stepper_.estimate(),
        static_cast<double>(passes_) + static_cast<double>(steps_) / static_cast<double>(all),
        stepper_.iterations(), measures_noise ? stepper_.last() : Coefficients());
    if (steps_ < all) return;
    const double before = pass_end_objective_;
    assess(monitor_.finish());
    pass_end_objective_ = latest_.point.objective;
    if (options_.has_plain_steps() && pass_end_objective_ > 2 * null_.point.objective &&
        pass_end_objective_ > before) {
      stop_ = Stop::diverged;
    }
    if (settings_.validation && !stop_) validate();
    steps_ = 0;
    needs_anchor_ = settings_.method == Method::svrg;
    end_pass();
  }

  void take_pass_score(const ScoredSnapshot& scored) {
    is_pass_unscored_ = false;
    monitor_.calibrate(scored);
    if (scores_) scores_->loss = scored.loss;
  }

  void end_pass() {
    if (++passes_ >= settings_.max_passes && !stop_) stop_ = Stop::max_passes;
  }

  void assess(const Snapshot& snapshot) {
    const double objective = snapshot.point.objective;
    const double null = null_.point.objective;
    const double limit =
        options_.has_plain_steps() || probe_misleads_
            ? std::numeric_limits<double>::max()
            : std::min(tolerated_excess * null, 1.25 * best_.point.objective + null / 100);
    monitor_.record(snapshot);
    if (!std::isfinite(objective) || (objective > limit && settings_.is_probe_whole))
      return go_back();
    if (objective > limit) {
      doubted_ = snapshot;
      return;
    }
    latest_ = snapshot;
    stepper_.after_snapshot(snapshot);
    if (objective <= best_.point.objective) best_ = snapshot;
    if (monitor_.may_reach(snapshot, target_)) claims_.push_back(snapshot);
  }

  // Rows that the probe lacks, such as outliers, may be what the coefficients have gone to fit.
  void settle_doubt(const ScoredSnapshot& doubted, const ScoredSnapshot& best) {
    doubted_.reset();
    if (!(doubted.objective <= tolerated_excess * best.objective)) return go_back();
    probe_misleads_ = true;
    latest_ = best_ = doubted.snapshot;
    monitor_.calibrate(doubted);
  }

  void go_back() {
    if (monitor_.is_busy()) monitor_.record(monitor_.finish());
    doubted_.reset();
    latest_ = best_;
    stepper_.restart(*best_.coefficients);
    if (!stepper_.after_setback()) stop_ = Stop::diverged;
  }

  void validate() {
    const double before = scores_ ? scores_->validation_loss : infinity;
    PassScores scores = monitor_.validate(latest_);
    if (!(scores.validation_loss <= before)) stepper_.slow_down(2);
    scores.step_share = stepper_.step_share();
    scores_ = scores;
    if (!options_.patience) return;
    if (scores.validation_loss < best_validation_loss_) {
      best_validation_loss_ = scores.validation_loss;
      best_validated_ = latest_;
      sgd_trace_.best_pass = passes_ + 1;
      passes_without_gain_ = 0;
    } else if (++passes_without_gain_ >= *options_.patience) {
      stop_ = Stop::patience;
    }
  }

  [[nodiscard]] double scale_at(const ScoredSnapshot& scored) const {
    return gap_scale(scored.objective, null_.point.objective);
  }

  // The gap at the later of two anchors, or infinity if they do not tell. If each round leaves the
  // same share of the gap, the gains still to come add up to it.
  [[nodiscard]] double estimate_gap(const ScoredSnapshot& earlier,
                                    const ScoredSnapshot& later) const {
    const double scale = scale_at(later);
    const double own = stepper_.step_sizes().model_gap(later, outputs_);
    if (own <= 1e-20 * scale) return 0;
    const double rate = own / stepper_.step_sizes().model_gap(earlier, outputs_);
    const double gain = std::abs(earlier.objective - later.objective);
    return rate < 1 ? std::max(own, gain * std::max(1.0, rate / (1 - rate))) / scale : infinity;
  }

  // The gap by a Newton step. Unlike `estimate_gap`, it sees flat directions, where steps are slow.
  [[nodiscard]] double newton_gap(const ScoredSnapshot& scored) const {
    const auto metric = choose_metric(outputs_, settings_, *scored.snapshot.coefficients);
    return metric ? metric->model_gap(scored, outputs_) / scale_at(scored) : 0;
  }

  void take_anchor(const ScoredSnapshot& scored) {
    needs_anchor_ = false;
    monitor_.calibrate(scored);
    const bool has_risen =
        anchor_ && !(scored.objective <= anchor_->objective + 1e-12 * scale_at(*anchor_));
    if (anchor_ && !has_risen) gap_ = estimate_gap(*anchor_, scored);
    if (has_risen && !options_.has_plain_steps()) {
      stepper_.slow_down(2);
      latest_ = best_ = anchor_->snapshot;
      monitor_.calibrate(*anchor_);
    } else if (std::isfinite(scored.objective)) {
      anchor_ = scored;
    } else {
      best_ = null_;
      go_back();
    }
    if (anchor_) stepper_.anchor(*anchor_->snapshot.coefficients, anchor_->gradients);
    if (gap_ <= settings_.tolerance && !has_risen) gap_ = std::max(gap_, newton_gap(scored));
    if (gap_ <= settings_.tolerance && !has_risen && !stop_) {
      // No later pass could validate better than an earlier one that the optimum does not beat.
      stop_ = passes_without_gain_ > 0 ? Stop::patience : Stop::converged;
      if (stop_ == Stop::converged) conclude(scored);
    }
    if (!result_ && scored.objective <= target_) reach_target(scored);
    end_pass();
  }

  void reach_target(const ScoredSnapshot& scored) {
    stop_ = Stop::target_loss;
    claims_.clear();
    sgd_trace_.best_pass.reset();
    conclude(scored);
  }

  void settle_claim(const ScoredSnapshot& scored) {
    claims_.pop_front();
    monitor_.calibrate(scored);
    if (scored.objective <= target_) reach_target(scored);
  }

  void end_with(const Sums& sums) {
    ScoredSnapshot chosen = read(sums, 0);
    const double null = read(sums, scored_.size() - 1).objective;
    if (!std::isfinite(null)) throw overflow_error();
    const bool may_take_anchor = anchor_ && !best_validated_ && !options_.has_plain_steps();
    if (may_take_anchor && !(chosen.objective <= anchor_->objective)) chosen = *anchor_;
    if (!(chosen.objective <= tolerated_excess * null)) {
      stop_ = Stop::diverged;
      sgd_trace_.best_pass.reset();
      for (size_t i = 1; i < scored_.size(); ++i) {
        ScoredSnapshot other = read(sums, i);
        const double own = other.objective;
        if (std::isfinite(own) && !(chosen.objective <= own)) chosen = std::move(other);
      }
    }
    monitor_.calibrate(chosen);
    if (stop_ == Stop::max_passes && chosen.objective <= target_) stop_ = Stop::target_loss;
    if (stop_ == Stop::max_passes) gap_ = std::max(std::isinf(gap_) ? 0 : gap_, newton_gap(chosen));
    conclude(chosen);
  }

  void conclude(const ScoredSnapshot& scored) {
    result_ = scored;
    if (scored.objective <= target_) {
      TracePoint& point = sgd_trace_.target.emplace(scored.snapshot.point);
      point.objective = scored.objective;
      point.loss = scored.loss;
    }
    Coefficients coefficients = stepper_.step_sizes().with_exact_zeros(scored, outputs_);
    if (coefficients == *scored.snapshot.coefficients) return;
    polished_ =
        Snapshot{std::make_shared<Coefficients>(std::move(coefficients)), scored.snapshot.point};
  }

  Problem problem_;
  StochasticSettings settings_;
  Seconds began_ = now() - settings_.started;
  const StochasticOptions& options_ = settings_.options;
  double target_ = options_.target_loss.value_or(-infinity);
  Outputs outputs_{problem_};
  Stepper stepper_{outputs_, settings_};
  LossMonitor monitor_{outputs_, settings_};
  SgdTrace sgd_trace_;

  Asked asked_ = Asked::step;
  std::vector<Snapshot> scored_;  // In the last query over all rows.
  int64_t passes_ = settings_.earlier_passes;
  int64_t steps_ = 0;             // In this pass.
  bool will_score_pass_ = false;  // After the step that was asked for.
  bool is_pass_unscored_ = false;

  Snapshot null_;
  Snapshot best_;  // The best on the probe.
  Snapshot latest_;
  std::optional<Snapshot> doubted_;  // Too bad on the probe, and to be scored on all rows.
  bool probe_misleads_ = false;
  double pass_end_objective_ = infinity;
  std::deque<Snapshot> claims_;  // Snapshots that may have reached the target loss.

  std::optional<PassScores> scores_;
  std::optional<Snapshot> best_validated_;
  double best_validation_loss_ = infinity;
  int64_t passes_without_gain_ = 0;

  bool needs_anchor_ = false;
  std::optional<ScoredSnapshot> anchor_;
  double gap_ = infinity;

  std::optional<Stop> stop_;
  std::optional<ScoredSnapshot> result_;
  std::optional<Snapshot> polished_;
};

}  // namespace

std::unique_ptr<Solver> make_stochastic_solver(const Problem& problem,
                                               StochasticSettings settings) {
  return std::make_unique<StochasticSolver>(problem, std::move(settings));
}

}  // namespace glmfeed::trainer
