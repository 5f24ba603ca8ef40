// What a descent saves in a checkpoint, and what it reports of its progress and its result.
#include <algorithm>
#include <cmath>

#include "base/serializer.hpp"
#include "trainer/solve/descent.hpp"
#include "trainer/solve/separation.hpp"

namespace glmfeed::trainer {

void list_fields(Fields& field, NullPoint& point) {
  field("loss", point.loss);
  field("slope", point.slope);
}

void Descent::list_fields(Fields& field) {
  field("wanted", wanted_);
  if (field.is_loading()) convergence_ = make_convergence_test(wanted_, settings_);
  field("convergence", *convergence_);
  field("lbfgs", lbfgs_);
  field("curvature", [&](Fields& map) { Curvature::list_shared(map, curvature_, threads_); });
  field("phase", phase_);
  field("stop", stop_);
  field("search", search_);
  field("warm_start", warm_start_);
  field.optional("is_pilot_start", is_pilot_start_);
  field("null_point", null_point_);
  field("step_renews", step_renews_);
  field.optional("is_at_rounded", is_at_rounded_);
  field.optional("needs_exact", needs_exact_);
  field("skipped", skipped_);
  field("probes", rank_check_.probes);
  field("aliases", rank_check_.aliases);
  field("has_tried_pairs", has_tried_pairs_);
  field("first_diagonal", first_diagonal_);
  field("long_step", long_step_);
  field("proof", [&](Fields& map) {
    map("products", products_);
    map("proofs", proofs_);
    map("long_proofs", long_proofs_);
    map("has_moved", has_moved_);
    map("is_unproved", is_unproved_);
    map("lacks_bound", lacks_bound_);
    map("relations", relations_);
    map("held", held_);
    map("unheld_objective", unheld_objective_);
    map("unnamed_aliases", unnamed_aliases_);
  });
  field("freedom", freedom_);
  field("smoothness_changes", smoothness_changes_);
  field("is_hessian_new", is_hessian_new_);
  field("scaling", scaling_);
  field("progress", [&](Fields& map) {
    map("model_gaps", model_gaps_);
    map("gap", gap_);
    map("gap_rate", gap_rate_);
    map("best_gap", best_gap_);
    map("idle_steps", idle_steps_);
  });
  check_saved_coefficients(problem_, search_.at.coefficients);
}

SolverStatus Descent::status() const {
  const double gap = gap_ > 0 ? gap_ / search_.scale() : 0;
  if (stop_) return {search_.at.objective, gap, 0};
  const double steps = std::log(settings_.tolerance / std::max(gap, settings_.tolerance)) /
                       std::log(std::clamp(gap_rate_, 1e-6, 0.95));
  return {search_.at.objective, gap, std::max(1.0, std::ceil(steps))};
}

std::vector<std::string> Descent::separating() const {
  if (stop_ != Stop::separation || long_step_.empty()) return {};
  // A step that is not Newton's leaves the other features less at rest.
  return separating_features(problem_, search_.at.coefficients, long_step_, first_diagonal_,
                             has_all_entries(wanted_) ? 1e-4 : 0.03);
}

std::vector<int64_t> Descent::aliased() const {
  std::vector<int64_t> features;
  if (settings_.is_penalized || skipped_.empty()) return features;
  std::vector<int64_t> classes_skipped(problem_.run_size());  // The first class is the baseline.
  for (const int64_t a : skipped_) {
    const bool counts = problem_.classes.empty() || a >= problem_.run_size();
    if (counts && coefficients()[a] == 0) ++classes_skipped[a % problem_.run_size()];
  }
  for (int64_t j = 0; j < problem_.features(); ++j) {
    if (classes_skipped[j + 1] == problem_.free_runs()) features.push_back(j);
  }
  return features;
}

}  // namespace glmfeed::trainer
