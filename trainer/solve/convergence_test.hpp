// Decides, after each accepted step, whether a descent is done and which curvature it needs next.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "trainer/solve/curvature.hpp"
#include "trainer/solve/line_search.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {

// A predictor change, in units of Problem::predictor_unit, within which a quadratic model can be
// trusted.
constexpr double trusted_change = 0.5;

class ConvergenceTest {
 public:
  struct State {
    double objective;
    double null_objective;  // With the intercept alone.
    double model_gap;       // What a Newton step with this curvature would gain.
    double gap_bound;       // As Curvature has it.
  };
  enum class Renewal {
    none,
    with_next_step,  // Over the descent's own rows, where the next step lands.
    on_sample_now,
  };
  struct Advice {
    std::optional<Stop> stop;
    double gap = 0;  // The best estimate of the gap to the optimum.
    Renewal renewal = Renewal::none;
    bool wants_exact = false;  // Float32 products are in the way.
    bool final_step = false;   // The Newton step is safe to take unchecked.
    bool wants_proof = false;  // The steps have levelled off, but nothing bounds the gap.
  };

  ConvergenceTest() = default;
  ConvergenceTest(const ConvergenceTest&) = delete;
  ConvergenceTest& operator=(const ConvergenceTest&) = delete;
  virtual ~ConvergenceTest() = default;

  // Whether the next step's largest predictor change is worth measuring.
  [[nodiscard]] virtual bool wants_predictor_change() const = 0;
  virtual void stepped(double max_predictor_change, bool was_shortened) = 0;
  // Returns whether the pairs of L-BFGS are still of use.
  virtual bool renewed(const Curvature& curvature, bool from_sample) = 0;
  virtual Advice advise(const State& state) = 0;
  // About what will bound the relative gap after a step from `gap`. It errs on the low side.
  [[nodiscard]] virtual double next_bound(double gap, bool renews) const = 0;
  virtual void list_fields(Fields& field) = 0;
  // What it means that rounding allows no further step.
  [[nodiscard]] virtual Stop stalled() const = 0;

  // The sum of the steps' largest predictor changes since a Hessian was summed.
  double drift = 0;
};

struct ConvergenceSettings {
  Likelihood likelihood;
  bool is_penalized = false;
  double tolerance = 0;
  bool newton = false;      // Renew the curvature with every step that changes it.
  bool is_pilot = false;    // The aim is only a good start for another descent.
  bool polishes = false;    // As in SolverSettings.
  double sample_ratio = 1;  // All rows over the sample's rows.
  // Events take no time to read, so every further sum lengthens a pass in full.
  bool has_events = false;
  bool keeps_curvature = false;  // As in SolverSettings.
  bool saves_passes = false;     // As in Plan.
  double sample_gain = 1;        // About what a step with the sample's Hessian divides the gap by.

  // Whether ever larger coefficients could fit some rows ever better.
  [[nodiscard]] bool can_separate() const {
    return !is_penalized && likelihood.link != Link::identity && likelihood.power() < 2;
  }
};

std::unique_ptr<ConvergenceTest> make_convergence_test(SumsWanted curvature,
                                                       const ConvergenceSettings& settings);

}  // namespace glmfeed::trainer
