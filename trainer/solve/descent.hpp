// The descent of one output to its optimum: preconditioned L-BFGS, which is Newton's method when
// the curvature is renewed with every step. With a lasso or bounds, a step minimizes that same
// quadratic model plus the lasso. Where part of the Hessian guides the steps and nothing bounds the
// gap, it ends with a proof: from whole Hessians if those are affordable, and otherwise from
// products. With smooths, each new Hessian first serves to choose their penalties.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/solve/convergence_test.hpp"
#include "trainer/solve/lbfgs.hpp"
#include "trainer/solve/product_newton.hpp"
#include "trainer/solve/scaling_trial.hpp"

namespace glmfeed::trainer {

class Descent {
 public:
  // The answer to one column of a request.
  struct Reply {
    const ColumnSums* sums = nullptr;
    // Set if the column asked for one. It is factored on the first call, since a step that fails
    // does not need it, and may land where it is very hard to solve with.
    std::function<std::shared_ptr<const Curvature>()> curvature;
    const CurvatureSums* curvature_sums = nullptr;  // Those that it is factored from.
    std::optional<double> pearson;                  // Set if `wants_pearson`.
  };

  // Starts from the intercept alone, over the sample if the settings say that this is a pilot. The
  // problem must outlive it.
  Descent(const Problem& problem, int64_t output, const Plan& plan,
          const ConvergenceSettings& settings, SolverThreads threads);
  // Also tries where a pilot ended, and with L-BFGS keeps its curvature.
  void warm_start(const Descent& pilot);
  void warm_start(Vector coefficients) { warm_start_ = std::move(coefficients); }

  // Whether part of the Hessian guides it so poorly that all of it would end it sooner.
  [[nodiscard]] bool wants_hessian() const;
  // It has nothing to ask until it may take Hessians.
  [[nodiscard]] bool is_waiting() const { return phase_ == Phase::waiting; }
  [[nodiscard]] bool holds_hessian() const { return has_all_entries(wanted_) && !stop_; }
  void take_hessians();
  // Whether its steps have levelled off, and its passes now only check that.
  [[nodiscard]] bool is_proving() const { return phase_ >= Phase::proof_curvature; }
  // Whether it stalled only for want of a bound.
  [[nodiscard]] bool lacks_bound() const { return lacks_bound_ && stop_ == Stop::stalled; }

  [[nodiscard]] std::optional<Stop> stop() const { return stop_; }
  [[nodiscard]] Rows wanted_rows() const;
  [[nodiscard]] std::vector<QueryColumn> ask() const;
  // What goes with a curvature that it asks for, or null if small pivots cannot be checked.
  [[nodiscard]] const RankCheck* rank_check() const;
  // Positions that a curvature must leave out, since products have shown them to add nothing.
  [[nodiscard]] const std::vector<int64_t>& held() const { return held_; }
  [[nodiscard]] bool wants_even_scales() const { return scaling_.is_even; }
  // Whether a curvature must come with Pearson's statistic, for the dispersion.
  [[nodiscard]] bool wants_pearson() const {
    return problem_.has_smooths() && problem_.spec.has_dispersion();
  }
  [[nodiscard]] const Penalty& penalty() const { return search_.penalty; }
  // With smooths, the effective degrees of freedom of each term.
  [[nodiscard]] const Vector& freedom() const { return freedom_; }
  void tell(std::span<const Reply> replies, double weight);
  void list_fields(Fields& field);

  [[nodiscard]] const Vector& coefficients() const { return search_.at.coefficients; }
  // The warm start while that is untried, and otherwise the best point.
  [[nodiscard]] const Vector& latest_coefficients() const {
    return phase_ == Phase::start && warm_start_ && !stop_ ? *warm_start_ : coefficients();
  }
  [[nodiscard]] double loss() const { return search_.loss(); }
  [[nodiscard]] SolverStatus status() const;
  // The features that add nothing, and so were left at 0.
  [[nodiscard]] std::vector<int64_t> aliased() const;
  [[nodiscard]] int64_t unnamed_aliases() const { return unnamed_aliases_; }
  [[nodiscard]] const std::vector<Direction>& narrow_directions() const {
    return rank_check_.probes;
  }
  // After separation, the features that grow without end, if Newton's steps have shown them.
  [[nodiscard]] std::vector<std::string> separating() const;
  [[nodiscard]] const Vector& long_step() const { return long_step_; }
  [[nodiscard]] NullPoint null_point() const { return null_point_; }
  // Null unless it has stopped, and has kept it.
  [[nodiscard]] std::shared_ptr<const Curvature> final_curvature() const {
    return stop_ ? curvature_ : nullptr;
  }

 private:
  enum class Phase {
    start,
    step,
    own_curvature,
    sample_curvature,
    waiting,
    proof_curvature,  // The phases of a proof from products.
    proof_products,
    proof_step,
    proof_aliases,
  };
  friend constexpr std::array<std::string_view, 9> names_of(Phase /*tag*/) {
    return {"start",           "step",           "own_curvature", "sample_curvature", "waiting",
            "proof_curvature", "proof_products", "proof_step",    "proof_aliases"};
  }

  void begin(std::span<const Reply> replies, double weight);
  void assess_step(std::span<const Reply> replies, double weight);
  [[nodiscard]] bool starts_from_pilot() const { return phase_ == Phase::start && is_pilot_start_; }
  [[nodiscard]] bool may_round(SumsWanted wanted) const;
  void sum_again_exactly();
  void shorten(const Iterate& end, double predictor_change);
  void finish(Stop stop);
  [[nodiscard]] bool fits_exactly() const;
  void decide();
  void begin_step(ConvergenceTest::Renewal renewal);
  [[nodiscard]] bool overshoots_bursts() const;
  void choose_step(const Vector& newton);

  // These choose and take curvatures, in descent_curvature.cpp.
  bool renew(const Reply& reply, bool from_sample);
  void choose_penalties(const Reply& reply);
  bool adopt(const std::shared_ptr<const Curvature>& curvature, bool from_sample);
  [[nodiscard]] bool is_opening() const {
    return plan_.opens_without_pairs && wanted_ == SumsWanted::levels && !has_tried_pairs_;
  }
  [[nodiscard]] bool renews_many_levels(bool is_hessian_new) const;
  [[nodiscard]] bool has_ended_opening() const;
  [[nodiscard]] bool may_take_hessians() const {
    return wanted_ == SumsWanted::diagonal && plan_.spare_hessians > 0;
  }
  // The coefficients that have moved, although the curvature now skips them. Empty if there are
  // none.
  [[nodiscard]] Vector stranded() const;
  [[nodiscard]] bool has_stranded_estimate() const;
  void switch_to(SumsWanted wanted);
  void restart();

  // These are in descent_proof.cpp.
  void seek_proof();
  void begin_products();
  void take_products(std::span<const Reply> replies, double weight);
  std::optional<Stop> judge_proof_step(double predictor_change);
  void drop_aliases();
  void take_dropped_aliases(const ColumnSums& sums, double weight);

  const Problem& problem_;
  const Output& output_;
  Plan plan_;
  ConvergenceSettings settings_;
  SolverThreads threads_;
  LineSearch search_;
  SumsWanted wanted_;  // What a renewal of the curvature asks for.
  std::unique_ptr<ConvergenceTest> convergence_;
  Lbfgs lbfgs_;
  std::shared_ptr<const Curvature> curvature_;

  Phase phase_ = Phase::start;
  std::optional<Stop> stop_;
  std::optional<Vector> warm_start_;
  // The warm start is where a pilot ended, and comes with its curvature. The null point then needs
  // no gradient, unless that start misleads.
  bool is_pilot_start_ = false;
  NullPoint null_point_;
  bool step_renews_ = false;
  bool is_at_rounded_ = false;  // The best point's sums are rounded or partial, and settle nothing.
  bool needs_exact_ = false;    // Rounded sums have misled it once.

  std::vector<int64_t> skipped_;
  RankCheck rank_check_;
  bool has_tried_pairs_ = false;  // All pairs of levels have proved too many, or too hard.
  // Only where separation is possible: the first Hessian's diagonal, and the last long step.
  Vector first_diagonal_;
  Vector long_step_;

  ProductNewton products_{problem_, output_};
  int proofs_ = 0;            // How many have been sought from products,
  int long_proofs_ = 0;       // and how many of those gave a long step that gained nothing.
  bool has_moved_ = true;     // Since the last proof was sought.
  bool is_unproved_ = false;  // Its coefficients are from a diagonal, which sees no aliases.
  bool lacks_bound_ = false;
  std::vector<Direction> relations_;  // The aliases that the last proof has found.
  std::vector<int64_t> held_;
  double unheld_objective_ = infinity;  // What it reached before it held any.
  int64_t unnamed_aliases_ = 0;

  Vector freedom_;
  int smoothness_changes_ = 0;
  bool is_hessian_new_ = false;  // It was summed since the last step.

  ScalingTrial scaling_;
  Vector model_gaps_;  // After each step.
  double gap_ = 0;
  double gap_rate_ = 0.1;  // What a step leaves of the gap, lately.
  double best_gap_ = infinity;
  int idle_steps_ = 0;  // Since the gap or the objective last improved.
};

}  // namespace glmfeed::trainer
