// The descent of one output to its optimum: preconditioned L-BFGS, which is Newton's method when
// the curvature is renewed with every step. With a lasso, a step minimizes that same quadratic
// model plus the lasso.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/solve/convergence_test.hpp"
#include "trainer/solve/lbfgs.hpp"
#include "trainer/solve/penalty.hpp"

namespace glmfeed::trainer {

class Descent {
 public:
  // The answer to one column of a request.
  struct Reply {
    const ColumnSums* sums = nullptr;
    std::shared_ptr<const Curvature> curvature;  // If the column asked for it.
  };

  // Starts from the intercept alone, over the sample if the settings say that this is a pilot. The
  // problem must outlive it.
  Descent(const Problem& problem, int64_t output, const Plan& plan,
          const ConvergenceSettings& settings);
  // Also tries where a pilot ended, and with L-BFGS keeps its curvature.
  void warm_start(const Descent& pilot);
  void warm_start(Vector coefficients) { warm_start_ = std::move(coefficients); }

  // Whether its diagonal guides it so poorly that whole Hessians of this cost would end it sooner.
  [[nodiscard]] bool wants_hessian(double cost) const;
  [[nodiscard]] bool holds_hessian() const { return has_hessian(wanted_) && !stop_; }
  void take_hessians();

  [[nodiscard]] std::optional<Stop> stop() const { return stop_; }
  [[nodiscard]] Rows wanted_rows() const;
  [[nodiscard]] std::vector<QueryColumn> ask() const;
  void tell(std::span<const Reply> replies, double weight);
  void list_fields(Fields& field);

  [[nodiscard]] const Vector& coefficients() const { return at_.coefficients; }
  // The warm start while that is untried, and otherwise the best point.
  [[nodiscard]] const Vector& latest_coefficients() const {
    return phase_ == Phase::start && warm_start_ && !stop_ ? *warm_start_ : at_.coefficients;
  }
  // The mean loss, which is the objective less the penalty.
  [[nodiscard]] double loss() const { return at_.objective - penalty_.value(at_.coefficients); }
  [[nodiscard]] SolverStatus status() const;
  // The features that add nothing, and so were left at 0.
  [[nodiscard]] std::vector<int64_t> aliased() const;

 private:
  enum class Phase { start, step, own_curvature, sample_curvature };
  friend constexpr std::array<std::string_view, 4> names_of(Phase /*tag*/) {
    return {"start", "step", "own_curvature", "sample_curvature"};
  }
  struct Point {
    Vector coefficients;
    double objective = 0;
    Vector gradient;  // The gradient of the smooth part.
  };

  [[nodiscard]] Point point(Vector coefficients, const ColumnSums& sums, double weight) const;
  [[nodiscard]] Vector step_end() const;
  void begin(std::span<const Reply> replies, double weight);
  void assess_step(std::span<const Reply> replies, double weight);
  void shorten(double start_slope, const Point& end, double predictor_change);
  bool adopt(const std::shared_ptr<const Curvature>& curvature, bool from_sample);
  void decide();
  void choose_step(const Vector& newton);
  [[nodiscard]] double slope(const Vector& gradient) const;
  [[nodiscard]] double noise() const;

  const Problem& problem_;
  const Output& output_;
  Penalty penalty_;
  ConvergenceSettings settings_;
  SumsWanted wanted_;  // What a renewal of the curvature asks for.
  std::unique_ptr<ConvergenceTest> convergence_;
  Lbfgs lbfgs_;
  std::shared_ptr<const Curvature> curvature_;

  Phase phase_ = Phase::start;
  std::optional<Stop> stop_;
  Point at_;  // The best point so far.
  std::optional<Vector> warm_start_;
  double null_objective_ = 0;

  Vector step_;
  bool step_renews_ = false;
  int failures_ = 0;  // How often the current step has failed.

  std::vector<int64_t> skipped_;
  Vector model_gaps_;  // After each step.
  double gap_ = 0;
  double gap_rate_ = 0.1;  // What a step leaves of the gap, lately.
  double best_gap_ = infinity;
  int idle_steps_ = 0;  // Since the gap or the objective last improved.
};

}  // namespace glmfeed::trainer
