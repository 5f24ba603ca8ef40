// Solves one output's lasso on a working set, for one alpha or, with a quadratic loss, for many.
//
// One pass sums the gradient of all features at each alpha's point. That gives a duality gap, and
// shows which features the set lacks. The next sums their rows of the Hessian, with which the lasso
// is solved on the set, to be checked by the pass after. A quadratic loss has one Hessian, so its
// rows are summed once and serve all alphas. Those start in turn from the largest down, for as long
// as the set is likely to hold their solutions.
//
// A range is a group or a single feature, as in Penalty. Its pull is the size of its gradient over
// the lasso's strength, so a range at 0 violates the optimality conditions if that exceeds 1.
#pragma once

#include "trainer/solve/solver.hpp"
#include "trainer/solve/working_set.hpp"

namespace glmfeed::trainer {

class LassoPath {
 public:
  // `alphas` are in decreasing order. The problem must outlive the path.
  LassoPath(const Problem& problem, int64_t output, const Vector& alphas,
            const SolverSettings& settings);
  void warm_start(Vector coefficients) { warm_start_ = std::move(coefficients); }

  [[nodiscard]] bool has_ended() const;
  // Adds its columns to the query.
  void ask(Query& query) const;
  // Takes the sums of those columns.
  void tell(std::span<const ColumnSums> sums, double weight);
  void list_fields(Fields& field);

  // Each of these is about one alpha, by its place. One that has ended without converging
  // needs more features than a set may have, or rounding has stopped its steps.
  [[nodiscard]] bool has_converged(size_t i) const { return fits_[i].state == State::converged; }
  [[nodiscard]] const LineSearch& best(size_t i) const { return fits_[i].search; }
  [[nodiscard]] SolverStatus status(size_t i) const;
  // The warm start while that is untried, and otherwise the first alpha's best point.
  [[nodiscard]] const Vector& latest_coefficients() const {
    return warm_start_ ? *warm_start_ : best(0).at.coefficients;
  }

 private:
  enum class Phase { start, hessian, step };
  friend constexpr std::array<std::string_view, 3> names_of(Phase /*tag*/) {
    return {"start", "hessian", "step"};
  }
  enum class State { waiting, running, converged, given_up };
  friend constexpr std::array<std::string_view, 4> names_of(State /*tag*/) {
    return {"waiting", "running", "converged", "given_up"};
  }
  struct Fit {
    LineSearch search;
    State state = State::waiting;
    double gap = infinity;
    double best_gap = infinity;
    int idle_steps = 0;  // Since the gap, the objective or the set last improved.

    [[nodiscard]] double relative_gap() const { return gap > 0 ? gap / search.scale() : 0; }
    void list_fields(Fields& field);
  };
  // Each range's largest pull over the running alphas.
  struct Screening {
    Vector pulls;
    std::vector<bool> is_needed;  // Some point has a coefficient there.
    std::vector<bool> is_member;
    double inside = 0;   // The largest violation of the optimality conditions in the set.
    double outside = 0;  // The same among the other ranges.
  };

  void add_column(Query& query, const Vector& coefficients, SumsWanted wanted,
                  bool with_hessian) const;
  void begin(std::span<const ColumnSums> sums, double weight);
  bool assess_steps(std::span<const ColumnSums> sums, double weight);
  void note_gap(Fit& fit);
  void note_setback(Fit& fit);
  void decide();
  [[nodiscard]] const Fit* frontier() const;
  [[nodiscard]] Screening screen() const;
  bool propose(const Screening& screening);
  bool admit(const std::vector<int64_t>& candidates, const Screening& screening,
             std::vector<bool>& is_chosen, int64_t room);
  [[nodiscard]] double strength_screened() const;
  // Whether ranges have come and gone for a while, as they do when nearly every row has a feature.
  [[nodiscard]] bool is_churning() const { return idle_rounds_ >= 3; }
  void choose_steps();
  [[nodiscard]] double precision(const Fit& fit, bool may_lack_features) const;

  const Problem& problem_;
  int64_t output_;
  SolverSettings settings_;
  bool is_quadratic_ = is_quadratic(problem_.spec.likelihood);
  // The set's matrix is the Hessian, and not only its expectation or each class's own part.
  bool is_newton_ = is_strictly_convex(problem_.spec.likelihood) && problem_.classes.empty();
  std::vector<Fit> fits_;
  std::optional<Vector> warm_start_;
  std::shared_ptr<const Curvature> diagonal_;  // From the start. It serves only the duality gap.
  WorkingSet set_{problem_};
  Phase phase_ = Phase::start;
  bool step_renews_ = false;  // The pass that checks a step also sums the Hessian at its end.
  int passes_ = 0;            // Since an alpha last converged.
  int idle_rounds_ = 0;       // Of new members, since the number in use last grew much.
  int64_t most_used_ = 0;
  bool is_rough_ = true;  // Float32 products will do.
  double cutoff_ = 0;     // The largest gradient of a range that found no room in the set.
};

}  // namespace glmfeed::trainer
