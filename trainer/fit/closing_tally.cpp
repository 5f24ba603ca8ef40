#include "trainer/fit/closing_tally.hpp"

#include <algorithm>
#include <numeric>

#include "trainer/family/scalar_math.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int max_null_sweeps = 60;
// The runs of the diagnostics' sample: one for each bin of residuals. Each reads a segment of text.
constexpr int64_t diagnostic_runs = 50;

// Without offsets a slope is linear in the target, and so tells the target's mean. The loss there
// follows, since deviances are Bregman divergences.
double least_mean_loss(Likelihood likelihood, double intercept, NullPoint point) {
  const double start = mean_at(likelihood.link, intercept);
  const double other = start == 0 ? 1 : start / 2;
  const double mean =
      start + (other - start) * point.slope / scalar::point(likelihood, other, intercept).slope;
  // Gaussian targets may average less than these links can give, which is 0.
  const bool is_unreached =
      mean < 0 && (likelihood.link == Link::log || likelihood.link == Link::softplus);
  return std::max(0.0, point.loss - scalar::point(likelihood, mean, intercept).loss) +
         (is_unreached ? mean * mean / 2 : 0);
}

// Newton's method for one output's intercept. Most families need only the sums at its start.
struct NullFit {
  [[nodiscard]] bool has_ended() const { return least.has_value(); }
  void tell(Likelihood likelihood, bool has_offsets, const double* sums, double weight) {
    const double loss = sums[0] / weight;
    const double slope = sums[1] / weight;
    const double curvature = sums[2] / weight;
    if (!has_offsets) {
      least = least_mean_loss(likelihood, intercept, {loss, slope});
    } else if (!(loss <= last_loss)) {
      intercept -= step /= 2;
    } else if (likelihood.link == Link::log && traits_of(likelihood.family).has_power_variance &&
               likelihood.power() >= 1) {
      // The loss is a sum of two exponentials in the intercept, whose slopes are `rise` and
      // `-fall`.
      const double power = likelihood.power();
      const double rise = curvature + (is_strictly_convex(likelihood) ? (power - 1) * slope : 0);
      const double fall = rise - slope;
      const double move = std::log(fall / rise);
      const auto integral = [&](double rate) {
        return rate == 0 ? move : std::expm1(rate * move) / rate;
      };
      least = loss + rise * integral(2 - power) - fall * integral(1 - power);
    } else if (is_quadratic(likelihood) || slope * slope <= 1e-9 * curvature * loss) {
      least = loss - slope * slope / (2 * curvature);
    } else {
      last_loss = loss;
      intercept += step = -slope / curvature;
    }
  }

  double intercept = 0;
  std::optional<double> least;  // The mean loss of the best intercept.
  double last_loss = infinity;
  double step = 0;
};

class ClosingTally {
 public:
  ClosingTally(Model& model, const Problem& problem, ProblemBuilder& builder)
      : model_(model), problem_(problem), builder_(builder) {}

  void run(const Solution& solution) {
    start_null_fits(solution);
    const bool has_levels = std::ranges::any_of(problem_.design.terms(), &design::Term::levels);
    // A stochastic run of a pass or two is meant to read little.
    const FitOptions& options = builder_.options();
    const bool may_sweep = !is_stochastic(options.method) || options.max_passes > 2;
    const bool diagnoses = model_.is_done() && model_.coef.size() <= max_diagnosed_outputs &&
                           options.diagnoses.value_or(model_.has_terms() && may_sweep);
    if (diagnoses || (has_levels && may_sweep)) tally(diagnoses);
    for (int sweep = 0;
         may_sweep && sweep < max_null_sweeps && !std::ranges::all_of(nulls_, &NullFit::has_ended);
         ++sweep) {
      Query query = model_.query(problem_.design, SumsWanted::tally);
      query.tally = std::make_shared<TallyRequest>(TallyRequest{null_intercepts()});
      tell_null_fits(passes_.evaluate_all(std::move(query)));
    }
    for (const NullFit& own : nulls_)
      model_.null_deviance.push_back(2 * std::max(own.least.value_or(NAN), 0.0) * passes_.weight());
  }

 private:
  void start_null_fits(const Solution& solution) {
    if (model_.is_multinomial()) {
      model_.null_deviance = {2 * null_loss_of_classes(builder_.histogram(), passes_.weight())};
      return;
    }
    for (size_t k = 0; k < problem_.outputs.size(); ++k) {
      const Vector& start = problem_.outputs[k].null_coefficients;
      NullFit& own = nulls_.emplace_back(NullFit{builder_.null_intercept(problem_.outputs[k])});
      // The solver's first pass may have summed an intercept alone.
      if (has_offsets_ || k >= solution.null_points.size() ||
          std::count(start.begin() + 1, start.end(), 0.0) < problem_.features()) {
        continue;
      }
      const NullPoint point = solution.null_points[k];
      const double least = least_mean_loss(problem_.spec.likelihood, start[0], point);
      // From a distant intercept, such as the 0 of a model without one, too much may cancel.
      if (start[0] == own.intercept || least > point.loss / 100) own.least = least;
    }
  }

  [[nodiscard]] Vector null_intercepts() const {
    if (std::ranges::all_of(nulls_, &NullFit::has_ended)) return {};
    Vector all(nulls_.size());
    std::ranges::transform(nulls_, all.begin(), &NullFit::intercept);
    return all;
  }

  void tell_null_fits(const Sums& sums) {
    for (size_t k = 0; k < nulls_.size(); ++k) {
      if (!nulls_[k].has_ended())
        nulls_[k].tell(problem_.spec.likelihood, has_offsets_, sums.columns[k].tally.data(),
                       sums.weight);
    }
  }

  void tally(bool diagnoses) {
    Diagnoser diagnoser(model_.query(problem_.design, SumsWanted::tally), diagnoses);
    if (diagnoses)
      passes_.visit_sample(
          diagnostic_sample_rows, [&](const data::Batch& batch) { diagnoser.add_sample(batch); },
          diagnostic_runs);
    const Sums sums = passes_.evaluate_all(diagnoser.ask(null_intercepts()));
    tell_null_fits(sums);
    model_.diagnostics =
        diagnoser.diagnostics(sums, [&](size_t term) { return model_.level_labels(term); });
    std::vector<Vector> weights = diagnoser.level_weights(sums);
    for (auto term = problem_.design.terms().rbegin(); !weights.empty() && term->is_absorbed;
         ++term) {
      centre_effects(term->first - problem_.design.reported_features, weights.back());
      weights.pop_back();
    }
    if (!std::ranges::all_of(weights, &Vector::empty)) model_.level_weights = std::move(weights);
  }

  void centre_effects(int64_t first, const Vector& weights) {
    for (size_t k = 0; k < model_.effects.size(); ++k) {
      const auto effects = std::span(model_.effects[k]).subspan(first, weights.size());
      const double mean = std::inner_product(weights.begin(), weights.end(), effects.begin(), 0.0) /
                          passes_.weight();
      model_.intercept[k] += mean;
      for (size_t j = 0; j < effects.size(); ++j)
        effects[j] = weights[j] > 0 ? effects[j] - mean : NAN;
    }
  }

  Model& model_;
  const Problem& problem_;
  ProblemBuilder& builder_;
  Passes& passes_ = builder_.passes();
  bool has_offsets_ = builder_.catalog().manifest().has_offsets();
  std::vector<NullFit> nulls_;
};

}  // namespace

void add_closing_tally(Model& model, const Problem& problem, const Solution& solution,
                       ProblemBuilder& builder) {
  if (!model.spikes) return ClosingTally(model, problem, builder).run(solution);
  for (size_t k = 0; k < model.scores.size(); ++k)
    model.null_deviance.push_back(model.deviance[k] / (1 - model.scores[k].cohen));
}

}  // namespace glmfeed::trainer
