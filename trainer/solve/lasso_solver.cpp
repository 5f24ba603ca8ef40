// Runs a LassoPath for every output in the same passes, and leaves to a descent those outputs that
// a working set cannot finish.
#include "base/serializer.hpp"
#include "trainer/solve/lasso_path.hpp"

namespace glmfeed::trainer {
namespace {

class LassoSolver final : public Solver {
 public:
  LassoSolver(Problem problem, SolverSettings settings, const std::vector<Vector>& starts)
      : problem_(std::move(problem)), settings_(std::move(settings)) {
    start_from(starts);
  }

  void start_from(const std::vector<Vector>& coefficients) override {
    paths_.clear();
    for (int64_t output = 0; output < std::ssize(problem_.outputs); ++output)
      paths_.emplace_back(problem_, output, alphas_, settings_);
    for (size_t k = 0; k < coefficients.size(); ++k) paths_[k].warm_start(coefficients[k]);
  }

  std::optional<Query> ask() override {
    if (descent_) return descent_->ask();
    Query query = problem_.query(Rows::all);
    firsts_.clear();
    for (const LassoPath& path : paths_) {
      firsts_.push_back(query.columns.size());
      if (!path.has_ended()) path.ask(query);
    }
    if (!query.columns.empty()) return query;
    hand_over();
    return descent_ ? descent_->ask() : std::nullopt;
  }

  void tell(const Sums& sums) override {
    if (descent_) {
      has_descended_ = true;
      return descent_->tell(sums);
    }
    settings_.threads.for_each(paths_.size(), [&](size_t k) {
      if (!paths_[k].has_ended())
        paths_[k].tell(std::span(sums.columns).subspan(firsts_[k]), sums.weight);
    });
  }

  void list_fields(Fields& field) override {
    field("paths", std::span(paths_));
    field("has_descended", has_descended_);
    if (!has_descended_) return;
    if (field.is_loading()) hand_over();
    field("descent", *descent_);
  }

  [[nodiscard]] SolverStatus status() const override {
    SolverStatus all = has_descended_ ? descent_->status() : SolverStatus();
    for (const LassoPath& path : paths_) {
      if (!has_descended_ || path.has_converged(0)) all.add(path.status(0));
    }
    return all;
  }

  [[nodiscard]] Solution solution() const override {
    Solution all{.stop = Stop::converged, .likelihood = problem_.spec.likelihood};
    all.narrow.resize(paths_.size());
    all.path.resize(settings_.alphas.size());
    for (const LassoPath& path : paths_) {
      if (all.is_done() && !path.has_converged(0)) {
        all.stop = Stop::max_passes;
        all.stopped_output = std::ssize(all.coefficients);
      }
      all.coefficients.push_back(path.best(0).at.coefficients);
      all.losses.push_back(path.best(0).loss());
      for (size_t i = 0; i < all.path.size(); ++i) {
        all.path[i].coefficients.push_back(path.best(i).at.coefficients);
        all.path[i].objective += path.best(i).at.objective;
        all.path[i].has_converged = all.path[i].has_converged && path.has_converged(i);
      }
    }
    if (!has_descended_) return all;
    Solution rest = descent_->solution();
    all.stop = rest.stop;
    all.lacks_bound = rest.lacks_bound;
    all.stopped_output = unfinished_[rest.stopped_output];
    for (size_t i = 0; i < unfinished_.size(); ++i) {
      all.coefficients[unfinished_[i]] = std::move(rest.coefficients[i]);
      all.losses[unfinished_[i]] = rest.losses[i];
    }
    return all;
  }

  [[nodiscard]] std::vector<Vector> coefficients() const override {
    if (has_descended_) return solution().coefficients;
    std::vector<Vector> all;
    all.reserve(paths_.size());
    for (const LassoPath& path : paths_) all.push_back(path.latest_coefficients());
    return all;
  }

 private:
  // Of a path of several alphas, the caller finishes any that are left.
  void hand_over() {
    if (!settings_.alphas.empty()) return;
    Problem rest = problem_;
    rest.outputs.clear();
    std::vector<Vector> starts;
    unfinished_.clear();
    for (int64_t k = 0; k < std::ssize(paths_); ++k) {
      if (paths_[k].has_converged(0)) continue;
      unfinished_.push_back(k);
      rest.outputs.push_back(problem_.outputs[k]);
      starts.push_back(paths_[k].latest_coefficients());
    }
    if (!starts.empty()) descent_ = make_descent_solver(rest, settings_, starts);
  }

  Problem problem_;
  SolverSettings settings_;
  Vector alphas_ = settings_.alphas.empty() ? Vector{problem_.spec.alpha} : settings_.alphas;
  std::vector<LassoPath> paths_;
  std::vector<size_t> firsts_;  // Where each path's columns start in the last query.
  std::unique_ptr<Solver> descent_;
  std::vector<int64_t> unfinished_;  // The descent's outputs.
  bool has_descended_ = false;       // It has been told some sums.
};

}  // namespace

std::unique_ptr<Solver> make_exact_solver(const Problem& problem, const SolverSettings& settings,
                                          const std::vector<Vector>& starts) {
  if (settings.plan.max_working_set == 0) return make_descent_solver(problem, settings, starts);
  return std::make_unique<LassoSolver>(problem, settings, starts);
}

}  // namespace glmfeed::trainer
