// A step is a gradient over a matrix M, which is the sample's Hessian H or its diagonal, plus what
// keeps a rare feature's one row from moving it too far. It is stable while its length is below
// the inverse of two terms: the largest eigenvalue of H / M times any delay, and the trace of H / M
// over the rows in a minibatch, which is the noise.
#include "trainer/solve/stochastic/step_size.hpp"

#include <cmath>

#include "base/random_bits.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t max_whitened_size = 512;
constexpr int64_t max_whitened_values = 4'000'000;
constexpr int power_iterations = 8;
// The factors in this file are empirical, from dense and sparse problems of five families.
constexpr double rare_row_damping = 0.5;
constexpr double delay_margin = 1.5;
constexpr double usual_momentum = 0.9;

// What the sample shows of one output.
struct SampleSummary {
  Vector diagonal;           // That of the mean loss's Hessian.
  double row_curvature = 0;  // Its mean over the rows.
  double rows = 1;           // A minibatch's effective size: smaller where the gradients are noisy.
  Vector gradient;
};

class StepSizer {
 public:
  StepSizer(const Outputs& outputs, const StochasticSettings& settings,
            const Coefficients& coefficients)
      : outputs_(outputs), settings_(settings), coefficients_(coefficients) {}

  std::optional<StepSizes> for_steps() {
    if (!is_hogwild_ && is_whitened(problem_, options_)) wanted_ = SumsWanted::hessian;
    const auto damping = [&](const SampleSummary& summary, int64_t /*a*/, int64_t j) {
      const double rows =
          is_hogwild_ ? static_cast<double>(problem_.rows) : summary.rows / rare_row_damping;
      return summary.row_curvature * settings_.peaks[j] / std::max(1.0, rows);
    };
    if (!measure(damping, !is_hogwild_)) return std::nullopt;
    choose_units();
    choose_steps();
    return std::move(step_sizes_);
  }

  // A column that is not rare has a peak of a few times its mean square, and needs no damping.
  std::optional<StepSizes> for_gap_estimate() {
    if (is_whitened(problem_, {})) wanted_ = SumsWanted::hessian;
    const auto damping = [&](const SampleSummary& summary, int64_t a, int64_t j) {
      const double excess = summary.row_curvature * settings_.peaks[j] - 8 * summary.diagonal[a];
      return std::max(0.0, excess) / static_cast<double>(settings_.probe_rows);
    };
    return measure(damping, true) ? std::optional(std::move(step_sizes_)) : std::nullopt;
  }

 private:
  // What is added to the curvature of coefficient a, which belongs to feature j.
  using Damping = std::function<double(const SampleSummary&, int64_t a, int64_t j)>;

  bool measure(const Damping& damping, bool factors) {
    Query query = problem_.query(Rows::sample);
    // Where they differ, the second derivative swings far more on the way than its expectation.
    const bool is_plain = RowRule{query.likelihood}.is_plain();
    outputs_.add(coefficients_, query, wanted_, is_plain ? Measure::working : Measure::expected);
    // A linear model needs no squared slopes, and those of classes follow from the curvature.
    const bool sums_slopes = !is_linear_ && !query.likelihood.has_classes();
    const size_t slopes = query.columns.size();
    if (sums_slopes) outputs_.add(coefficients_, query, SumsWanted::diagonal, Measure::score);
    const Sums sums = settings_.probe(std::move(query)).get();
    step_sizes_.mean_weight = sums.weight / static_cast<double>(sums.rows);
    for (size_t k = 0; k < outputs_.size(); ++k) {
      ColumnSums own = outputs_.sums_of(sums, 0, k, wanted_);
      const double squares = sums_slopes ? sums.columns[slopes + k].curvature[0] : 0;
      if (!is_finite(own.curvature) || !is_finite(own.gradient) || !(own.curvature[0] > 0)) {
        return false;
      }
      add_output(k, own, squares, sums.weight, damping);
      if (!factors || problem_.spec.has_lasso()) continue;
      step_sizes_.outputs[k].curvature =
          Curvature::from_sums({own.curvature, wanted_, sums.weight}, Penalty(problem_, k));
    }
    return true;
  }

  [[nodiscard]] int64_t diagonal_place(int64_t a) const {
    if (has_hessian(wanted_)) return a * problem_.size() + a;
    const CurvatureLayout layout(wanted_, problem_.features(), problem_.design);
    const int64_t j = a % problem_.run_size();
    return a / problem_.run_size() * layout.count() + layout.place(j) + j;
  }

  // The intercepts' curvature, averaged over the classes.
  [[nodiscard]] double mean_of_intercepts(const Vector& curvature) const {
    double total = 0;
    for (int64_t a = 0; a < problem_.size(); a += problem_.run_size()) {
      total += curvature[diagonal_place(a)];
    }
    return total / static_cast<double>(problem_.runs());
  }

  void add_output(size_t k, ColumnSums& own, double squares, double weight,
                  const Damping& damping) {
    SampleSummary& summary = summaries_.emplace_back();
    summary.gradient = scaled(1 / weight, std::move(own.gradient));
    summary.row_curvature = mean_of_intercepts(own.curvature) / weight;
    // A sample may miss a rare outcome, so the slopes vary at least as the family says.
    const double variance =
        std::max(squares / weight / step_sizes_.mean_weight,
                 problem_.spec.likelihood.is_discrete() ? summary.row_curvature : 0);
    const double unit = move_unit(problem_) * std::sqrt(problem_.runs());
    // A row's own Newton step, squared. A rare outcome makes it long.
    const double jump = variance / std::pow(summary.row_curvature * unit, 2);
    const design::Term* history = problem_.design.history();
    // The bins after a spike are much alike.
    const double alike = history == nullptr ? 1 : std::sqrt(history->basis.lags);
    summary.rows = (is_hogwild_ ? 1 : static_cast<double>(settings_.minibatch)) /
                   std::max(alike, is_linear_ ? 1 : jump / 4);

    StepSize& step_size = step_sizes_.outputs.emplace_back();
    if (!is_linear_)
      step_size.longest_square = summary.row_curvature * std::pow(move_unit(problem_), 2);
    for (int64_t a = 0; a < problem_.size(); ++a) {
      const int64_t j = a % problem_.run_size();
      double& sum = own.curvature[diagonal_place(a)];
      summary.diagonal.push_back(sum / weight);
      if (j > 0) sum += weight * damping(summary, a, j);
      step_size.gains.push_back(1 / (sum / weight + problem_.ridge_on(a)));
    }
    outputs_.penalty(k).equalize_gains(step_size.gains);
  }

  void choose_units() {
    Vector units(problem_.run_size(), 1.0);
    for (size_t j = 0; j < units.size() && !(is_hogwild_ && options_.has_plain_steps()); ++j) {
      const double share = (*settings_.shares)[j];
      // Steps that wait in a memory must not each take back the whole of a coefficient.
      const double ridge =
          j > 0 && share > 0 && options_.sparsity ? problem_.spec.ridge() / share : 0;
      // A rare feature gets longer steps, since it gets few.
      const double spread = settings_.peaks[j] * std::pow(share + 2e-4, 0.7);
      units[j] =
          std::sqrt(is_hogwild_ ? 1 / (spread + ridge / summaries_[0].row_curvature)
                                : step_sizes_.outputs[0].gains[j] * summaries_[0].row_curvature);
    }
    step_sizes_.units = std::make_shared<Vector>(std::move(units));
  }

  // What a step of length 1 does for this gradient.
  [[nodiscard]] Vector direction(size_t k, Vector gradient) const {
    if (options_.has_plain_steps()) return gradient;
    if (!is_hogwild_) return step_sizes_.outputs[k].natural(std::move(gradient));
    for (size_t a = 0; a < gradient.size(); ++a) gradient[a] *= gain(k, a);
    return gradient;
  }

  [[nodiscard]] double gain(size_t k, size_t a) const {
    if (is_hogwild_) return std::pow((*step_sizes_.units)[a % problem_.run_size()], 2);
    return options_.has_plain_steps() ? 1 : step_sizes_.outputs[k].gains[a];
  }

  // By the power method. A product with H is the change in the gradient over a very short step.
  [[nodiscard]] Vector largest_eigenvalues() const {
    Coefficients pulls;
    for (const SampleSummary& summary : summaries_) {
      Vector& pull = pulls.emplace_back();
      for (const double curvature : summary.diagonal) {
        pull.push_back(std::sqrt(curvature) * (random_uniform(1, pull.size()) - 0.25));
      }
    }
    Vector largest(pulls.size());
    for (int iteration = 0; iteration < power_iterations; ++iteration) {
      Coefficients moves;
      Coefficients ends = coefficients_;
      Vector squares;  // The moves' squared lengths in the norm of M.
      for (size_t k = 0; k < pulls.size(); ++k) {
        const Vector& move = moves.emplace_back(direction(k, pulls[k]));
        const double length = length_of_trial(k, move);
        squares.push_back(length * length * dot(move, pulls[k]));
        add_scaled(ends[k], 1, moves[k] = scaled(length, std::move(moves[k])));
      }
      Query query = problem_.query(Rows::sample);
      outputs_.add(ends, query);
      const Sums sums = settings_.probe(std::move(query)).get();
      for (size_t k = 0; k < pulls.size(); ++k) {
        pulls[k] = scaled(1 / sums.weight, outputs_.sums_of(sums, 0, k).gradient);
        add_scaled(pulls[k], -1, summaries_[k].gradient);
        pulls[k] = outputs_.penalty(k).smooth_gradient(moves[k], std::move(pulls[k]));
        if (squares[k] > 0) largest[k] = std::max(largest[k], dot(moves[k], pulls[k]) / squares[k]);
      }
    }
    return largest;
  }

  // So that the predictors move by about 1e-4 of their size.
  [[nodiscard]] double length_of_trial(size_t k, const Vector& move) const {
    double square = 0;
    for (size_t a = 0; a < move.size(); ++a)
      square += move[a] * move[a] * summaries_[k].diagonal[a];
    const double size = is_linear_ ? 1 + std::abs(coefficients_[k][0]) : problem_.predictor_unit;
    return square > 0 ? 1e-4 * size * std::sqrt(summaries_[k].row_curvature / square) : 0;
  }

  // How many steps pass, about, before a gradient has its whole effect.
  [[nodiscard]] double delay() const {
    const auto stale = static_cast<double>(options_.staleness);
    const std::optional<Sparsity>& sparsity = options_.sparsity;
    if (!sparsity || !sparsity->has_memory) return stale;
    const bool takes_stored = is_hogwild_ && !sparsity->is_random;
    const double waiting =
        takes_stored ? problem_.values_per_row + 1 : static_cast<double>(problem_.size());
    return stale + waiting / static_cast<double>(sparsity->entries) / (is_hogwild_ ? 4 : 16);
  }

  [[nodiscard]] double safe_step(size_t k, double eigenvalue) const {
    double trace = 0;
    const Vector& diagonal = summaries_[k].diagonal;
    for (size_t a = 0; a < diagonal.size(); ++a) trace += diagonal[a] * gain(k, a);
    const double margin = settings_.method == Method::svrg ? 1 : 2;  // Its noise fades by itself.
    const double stiffness =
        eigenvalue * (1 - step_sizes_.outputs[k].momentum + delay_margin * delay()) +
        margin * trace / summaries_[k].rows;
    // Nothing holds a plain step back where a row's mean explodes.
    const bool is_exposed =
        options_.has_plain_steps() && !problem_.spec.likelihood.has_classes() && !is_linear_;
    return 1 / (stiffness * (is_exposed ? 16 : 1));
  }

  void choose_steps() {
    const bool has_whole = has_hessian(wanted_);
    const bool wants_momentum =
        !has_whole && !is_hogwild_ && !options_.has_plain_steps() && delay() == 0;
    for (StepSize& step_size : step_sizes_.outputs)
      step_size.momentum = options_.momentum.value_or(wants_momentum ? usual_momentum : 0);
    // With a whole Hessian the largest eigenvalue is 1, plus a margin for the sample's error. For
    // steps of single rows without delay it is negligible beside the noise.
    const bool is_known = has_whole || (is_hogwild_ && delay() == 0);
    const Vector eigenvalues =
        is_known ? Vector(outputs_.size(), has_whole ? 1.5 : 0) : largest_eigenvalues();
    double shortest = infinity;
    for (size_t k = 0; k < outputs_.size(); ++k) {
      StepSize& step_size = step_sizes_.outputs[k];
      const double safe = safe_step(k, eigenvalues[k]);
      // A given step is that of the usual form, in which momentum adds gradients up.
      step_size.step = options_.step ? *options_.step / (1 - step_size.momentum) : safe;
      step_size.safe_step = safe * (1 - step_size.momentum);
      shortest = std::min(shortest, step_size.step);
    }
    choose_schedule(shortest);
  }

  void choose_schedule(double safe) {
    StepSchedule& schedule = step_sizes_.schedule;
    schedule.decay = options_.decay.value_or(usual_decay(settings_.method));
    // A model with few coefficients for its rows has settled long before a pass ends.
    const double settling_rows =
        static_cast<double>(std::min(problem_.rows, 300 * problem_.size()));
    const double settling = is_hogwild_
                                ? settling_rows / 2
                                : 2 * settling_rows / static_cast<double>(settings_.minibatch);
    const double ridge = problem_.spec.ridge();
    schedule.shift =
        options_.shift.value_or(schedule.decay == Decay::paper ? std::max(1.0, 2 / (ridge * safe))
                                                               : std::max(20.0, settling));
    if (schedule.decay != Decay::paper) return;
    for (StepSize& step_size : step_sizes_.outputs) step_size.step = 2 / (ridge * schedule.shift);
  }

  const Outputs& outputs_;
  const StochasticSettings& settings_;
  const Coefficients& coefficients_;
  const Problem& problem_ = outputs_.problem();
  const StochasticOptions& options_ = settings_.options;
  bool is_hogwild_ = settings_.method == Method::hogwild;
  bool is_linear_ = is_quadratic(problem_.spec.likelihood);
  SumsWanted wanted_ = SumsWanted::diagonal;
  std::vector<SampleSummary> summaries_;
  StepSizes step_sizes_;
};

}  // namespace

Vector StepSize::natural(Vector gradient) const {
  if (curvature) return curvature->solve(gradient);
  for (size_t a = 0; a < gradient.size(); ++a) gradient[a] *= gains[a];
  return gradient;
}

double StepSizes::model_gap(const ScoredSnapshot& scored, const Outputs& all) const {
  double twice = 0;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Vector& coefficients = (*scored.snapshot.coefficients)[k];
    const Vector gradient = all.penalty(k).least_subgradient(
        coefficients, all.penalty(k).smooth_gradient(coefficients, scored.gradients[k]));
    twice += dot(gradient, outputs[k].natural(gradient));
  }
  return twice / 2;
}

Coefficients StepSizes::with_exact_zeros(const ScoredSnapshot& scored, const Outputs& all) const {
  Coefficients coefficients = *scored.snapshot.coefficients;
  for (size_t k = 0; k < outputs.size() && all.problem().spec.has_lasso(); ++k) {
    const Vector gradient = all.penalty(k).smooth_gradient(coefficients[k], scored.gradients[k]);
    Vector alone = coefficients[k];
    add_scaled(alone, -1, outputs[k].natural(gradient));
    all.penalty(k).proximal_step(alone, outputs[k].gains, 1);
    std::ranges::transform(coefficients[k], alone, coefficients[k].begin(),
                           [](double kept, double shrunk) { return shrunk == 0 ? 0 : kept; });
  }
  return coefficients;
}

// With classes, `predictor_unit` may be below 1, which serves to detect separation.
double move_unit(const Problem& problem) {
  return problem.spec.likelihood.has_classes() ? 1 : problem.predictor_unit;
}

// A lasso needs a diagonal, and a whole Hessian would magnify what sparsifying holds back.
bool is_whitened(const Problem& problem, const StochasticOptions& options) {
  return !options.has_plain_steps() && !options.sparsity && !problem.spec.has_lasso() &&
         !problem.design.has(design::TermKind::history) && problem.size() <= max_whitened_size &&
         std::ssize(problem.outputs) * problem.size() * problem.size() <= max_whitened_values;
}

std::optional<StepSizes> choose_step_sizes(const Outputs& outputs,
                                           const StochasticSettings& settings,
                                           const Coefficients& coefficients) {
  return StepSizer(outputs, settings, coefficients).for_steps();
}

std::optional<StepSizes> choose_metric(const Outputs& outputs, const StochasticSettings& settings,
                                       const Coefficients& coefficients) {
  return StepSizer(outputs, settings, coefficients).for_gap_estimate();
}

}  // namespace glmfeed::trainer
