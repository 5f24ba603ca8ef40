#include "trainer/fit/problem_builder.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/fit/penalty_choice.hpp"
#include "trainer/fit/separated_rows.hpp"
#include "trainer/query/joint_query.hpp"
#include "trainer/query/table_layout.hpp"
#include "trainer/solve/curvature.hpp"

namespace glmfeed::trainer {
namespace {

// A centre need only be near the mean, so few rows will do.
constexpr int64_t least_sample_rows = 2048;
constexpr int64_t least_sample_bytes = 16 * mebibyte;
constexpr int64_t sample_runs = 32;

const data::Catalog& fittable_catalog(const Feed& feed) {
  const data::Catalog& catalog = *feed.catalog();
  const data::Manifest& manifest = catalog.manifest();
  const std::string& path = manifest.files[0].path;
  if (count_targets(manifest) == 0) {
    throw input_error("{}: a fit needs a target; name it with {}", path,
                      manifest.format == "npy" || manifest.format == "zarr" ? "[[labels=ARRAY]]"
                                                                            : "[[target=COLUMN]]");
  }
  if (data::find_tensor(manifest.schema, data::features_name) < 0 ||
      manifest.schema[data::find_tensor(manifest.schema, data::targets_name)].layout ==
          data::Layout::csr) {
    throw input_error("{}: a fit needs features \"x\" and dense targets \"y\"", path);
  }
  if (catalog.rows() == 0) throw input_error("{}: there are no rows", path);
  return catalog;
}

// How much of the intercept the offsets stand in for.
double offset_share(Likelihood likelihood, const SampleStatistics::Offsets& offsets) {
  const SampleStatistics::Target& seen = offsets.values;
  if (seen.values.empty()) return 0;
  if (has_edge(likelihood)) return likelihood.link == Link::log ? seen.most : seen.least;
  if (likelihood.link == Link::log) return offsets.log_total - std::log(seen.moments.weight);
  return seen.moments.mean();
}

// The probit's and cloglog's curvature changes ever faster toward their tails. Their units are
// such that a separated row's Newton steps move its predictor by more than the convergence test
// trusts, until rounding ends them.
double predictor_unit_at(Likelihood likelihood, double predictor) {
  switch (likelihood.link) {
    case Link::probit:
      return 1.0 / 8;
    case Link::cloglog:
      return 1.0 / 32;
    case Link::logit:
      return 1;
    case Link::log:
      return 1 / std::max({1.0, likelihood.power() - 1, 2 - likelihood.power()});
    case Link::softplus:
      return std::max(1.0, predictor / 4);
    default:
      break;
  }
  if (is_quadratic(likelihood)) return 1;
  const bool has_top = likelihood.family == Family::binomial;
  return (has_top ? std::min(predictor, 1 - predictor) : std::abs(predictor)) / 4;
}

// The predictor that gives about the mean of an output's target.
double typical_predictor(Likelihood likelihood, const SampleStatistics::Target& target,
                         Coding coding) {
  const double mean = coding(target.moments.mean());
  const double predictor = predictor_at(likelihood.link, mean);
  if (std::isfinite(predictor)) return predictor;
  // A Gaussian target's mean may lie outside the link's range.
  const double size = std::max(-target.least, target.most);
  return predictor_at(likelihood.link, size > 0 && likelihood.power() == 0 ? size : 0.5);
}

void choose_classes(Problem& problem, const Histogram& all_rows) {
  const std::vector<Histogram::Bin> bins = all_rows.bins();
  std::vector<double>& coefficients = problem.outputs.emplace_back().null_coefficients;
  coefficients.resize(problem.size());
  for (size_t k = 0; k < bins.size() && problem.spec.intercept; ++k) {
    coefficients[k * problem.run_size()] = std::log(bins[k].weight / bins[0].weight);
  }
  problem.predictor_unit = 0.5;  // One class may rise while another falls.
}

// About the most that the levels' names and vectors and the sums of their pairs take.
int64_t bytes_for_absorbing(const design::Design& design, int64_t rows) {
  const int64_t terms = std::ranges::count_if(design.terms(), &design::Term::is_absorbed);
  return 256 * mebibyte + 700 * design.features +
         32 * std::min(max_level_pairs, (terms - 1) * rows);
}

void start_within_bounds(Problem& problem) {
  for (Output& output : problem.outputs) {
    output.null_coefficients =
        Penalty(problem).after_step(std::move(output.null_coefficients), Vector(problem.size()));
    for (int64_t j = 0; j < problem.features(); ++j) {
      if (output.allows(j) || output.null_coefficients[j + 1] == 0) continue;
      throw input_error("[[bounds]] must include 0 for a coupling that [[mask]] leaves out");
    }
  }
}

}  // namespace

ProblemBuilder::ProblemBuilder(Feed& feed, Evaluator& evaluator, const FitOptions& options,
                               RunObserver& observer)
    : feed_(feed),
      catalog_(fittable_catalog(feed)),
      options_(options),
      observer_(observer),
      design_(catalog_.manifest()),
      targets_(options.spec.likelihood, catalog_),
      passes_(feed, evaluator, targets_, {options.seed, options.threads, options.producer_device},
              observer),
      statistics_(take_sample()) {
  if (design_.absorbs()) feed.leave_room(bytes_for_absorbing(design_, catalog_.rows()));
  if (design_.features == 0 && !options.spec.intercept) {
    throw input_error("{}: with no features and [[no_intercept]] there is nothing to fit",
                      catalog_.manifest().files[0].path);
  }
  const bool has_classes = options.spec.likelihood.family == Family::multinomial;
  if (!has_classes) targets_.choose_codings(statistics_);
  if (drops_rows()) screen_levels();
  count_targets_by_value();
  if (has_classes) targets_.choose_classes(histogram_);
  if (options.hold_in_place)
    options.hold_in_place([this](const data::Batch& batch) { passes_.check_held(batch); });
}

void ProblemBuilder::count_targets_by_value() {
  if (options_.spec.likelihood.family != Family::multinomial && !options_.estimates_theta) return;
  histogram_ = {};
  passes_.visit_all([&](const data::Batch& batch) { histogram_.add(batch); });
}

// A penalty or a bound may hold a category's levels back.
void ProblemBuilder::screen_levels() {
  if (count_targets(catalog_.manifest()) > 1 && has_runaway_rows(options_.spec.likelihood)) {
    throw input_error("{} leaves out the separated rows of one target; fit one at a time",
                      design_.absorbs() ? "a [[formula]] with |" : "[[drop_separated]]");
  }
  const bool are_free =
      !options_.spec.is_penalized() && options_.output_penalties.empty() && options_.bounds.empty();
  leave_out_by_level(
      {design_, options_.spec, targets_.coding(0), options_.drops_separated && are_free}, passes_);
}

bool ProblemBuilder::leave_out_separated(const Problem& problem, const Solution& solution) {
  if (!drops_rows() || !has_runaway_rows(solution.likelihood) ||
      !leave_out_runaways(problem, solution, passes_))
    return false;
  screen_levels();
  count_targets_by_value();
  return true;
}

// Hashed features leave most indices unused. The search for them reads all rows, so it is made
// only where a solver's vectors would outweigh the data.
void ProblemBuilder::leave_out_unused_columns() {
  constexpr int64_t negligible_width = 1 << 16;
  constexpr int64_t values_worth_a_feature = 8;
  if (!design_.has(design::TermKind::sparse) || design_.features <= negligible_width ||
      catalog_.manifest().sparse_values > values_worth_a_feature * design_.features) {
    return;
  }
  std::vector<bool> is_used(design_.features);
  is_used[0] = true;  // A design needs a column.
  passes_.visit_all([&](const data::Batch& batch) {
    for (const data::Block& block : batch.blocks) {
      for (const int32_t j : design::BlockView(batch.schema, block).x->indices.as<int32_t>())
        is_used[j] = true;
    }
  });
  std::vector<int32_t> used;
  for (int32_t j = 0; j < design_.features; ++j) {
    if (is_used[j]) used.push_back(j);
  }
  if (2 * std::ssize(used) <= design_.features) design_ = design_.with_only(std::move(used));
}

// Takes ever larger samples until one shows enough of every target. Only all rows show which
// units are silent, or how near the offsets bring a mean to the edge of its range.
SampleStatistics ProblemBuilder::take_sample() {
  const data::Manifest& manifest = catalog_.manifest();
  leave_out_unused_columns();
  if (design_.history() != nullptr) spike_counts_.emplace(manifest, options_.spec);
  const bool needs_all =
      spike_counts_ || (manifest.has_offsets() && has_edge(options_.spec.likelihood));
  const int64_t row_bytes = std::max<int64_t>(1, manifest.bytes() / catalog_.rows());
  for (int64_t rows = std::clamp(least_sample_bytes / row_bytes, sample_runs, least_sample_rows);;
       rows *= 32) {
    rows = needs_all ? catalog_.rows() : std::min(rows, catalog_.rows());
    SampleStatistics statistics(design_, count_targets(manifest));
    const auto add = [&](const data::Batch& batch) {
      statistics.add(batch);
      if (spike_counts_) spike_counts_->add(batch);
    };
    passes_.visit_sample(rows, add, sample_runs);
    const bool is_enough =
        std::ranges::all_of(statistics.targets(), [&](const SampleStatistics::Target& target) {
          return is_conclusive(options_.spec.likelihood.family, target);
        });
    if (is_enough || (rows == catalog_.rows() && statistics.rows() > 0)) return statistics;
    if (rows == catalog_.rows()) {
      throw input_error(
          "{}: every row has a missing value{}; [[missing=error]] names the first",
          manifest.files[0].path,
          data::find_tensor(manifest.schema, data::weights_name) < 0 ? "" : " or a weight of zero");
    }
  }
}

Problem ProblemBuilder::make_problem(const ModelSpec& spec) {
  Problem problem{spec,
                  catalog_.rows(),
                  design_.layout != data::Layout::dense,
                  design_.values_per_row,
                  spec.intercept ? statistics_.centre() : Vector(design_.features),
                  {},
                  design_,
                  targets_.classes()};
  const data::Schema& schema = catalog_.manifest().schema;
  const data::DType dtype = schema[data::find_tensor(schema, data::features_name)].dtype;
  problem.is_float32 = dtype == data::DType::float32 || dtype == data::DType::float16;
  problem.classes.empty() ? choose_outputs(problem) : choose_classes(problem, histogram_);
  if (problem.outputs.empty()) {
    throw input_error("{}: no target unit has a spike in any row; do the [[intervals]] cover them?",
                      catalog_.manifest().files[0].path);
  }
  problem.by_feature = choose_feature_penalties(problem, options_, {});
  for (Output& output : problem.outputs) {
    if (!options_.allowed.empty()) output.allowed = options_.allowed[output.target];
  }
  if (has_edge(spec.likelihood) && !spec.intercept) start_within_range(problem);
  if (problem.has_bounds()) start_within_bounds(problem);
  if (spike_counts_) {
    for (const auto& warning :
         {spike_counts_->silence(), spike_counts_->separation(problem.outputs)}) {
      if (warning) observer_.warn(*warning);
    }
  }
  return problem;
}

// The curvature of least squares has the weighted sums of each feature and its square.
void ProblemBuilder::standardize(Problem& problem, const std::shared_ptr<const Folds>& folds,
                                 FoldChoice rows) {
  if (!options_.standardizes) return;
  JointQuery joint(folds);
  joint.add({{},
             Rows::all,
             statistics_.centre(),
             {{SumsWanted::diagonal, 0, Coding::of_class(infinity), Vector(problem.run_size())}},
             problem.design},
            rows);
  const Vector sums =
      std::move(joint.split(passes_.evaluate_all(joint.take_query()))[0].columns[0].curvature);
  passes_.record_as("measuring the features' spread");
  const CurvatureLayout layout(SumsWanted::diagonal, problem.features(), design_);
  Vector variances;
  for (int64_t a = 1; a < problem.run_size(); ++a) {
    const double squares = sums[layout.place(a) + a] / sums[0];
    const double variance = squares - std::pow(sums[a] / sums[0], 2);
    variances.push_back(variance > 1e-13 * squares ? variance : 0);
  }
  problem.by_feature = choose_feature_penalties(problem, options_, variances);
}

// Each output starts near the best model that uses no feature. A target that is constant may leave
// no optimum, but in a recording such a silent unit is only left out.
void ProblemBuilder::choose_outputs(Problem& problem) const {
  const Likelihood likelihood = problem.spec.likelihood;
  const std::vector<SampleStatistics::Target> all_seen = statistics_.targets();
  for (int64_t target = 0; target < std::ssize(all_seen); ++target) {
    const SampleStatistics::Target& seen = all_seen[target];
    if (problem.design.history() != nullptr && seen.most == 0) continue;
    const Coding coding = targets_.coding(target);
    const double first = coding(seen.values[0]);
    const bool at_edge = first == 0 || (first == 1 && likelihood.family == Family::binomial);
    if (seen.values.size() == 1 && at_edge && problem.spec.intercept && !is_quadratic(likelihood)) {
      throw input_error(
          "{} is {} in every row, so a {} model has no optimum{}", targets_.name(target),
          printable(targets_.spelling(target, seen.values[0]), 40), name_of(likelihood.family),
          likelihood.family == Family::binomial ? " with only one class" : "");
    }
    const double predictor = typical_predictor(likelihood, seen, coding);
    const double unit = predictor_unit_at(likelihood, predictor);
    problem.predictor_unit =
        problem.outputs.empty() ? unit : std::min(problem.predictor_unit, unit);
    Output& output =
        problem.outputs.emplace_back(Output{target, coding, std::vector<double>(problem.size())});
    const auto positives = static_cast<double>(seen.positive_rows);
    const double margin = statistics_.rows() < problem.rows ? 1 + 2 * std::sqrt(positives) : 0;
    output.positive_share = (positives + margin) / static_cast<double>(statistics_.rows());
    if (problem.design.history() != nullptr) {  // A unit's prior fades with its spikes.
      const double spikes = mean_at(likelihood.link, predictor) * static_cast<double>(problem.rows);
      output.prior_share = 1 / std::max(1.0, spikes);
    }
    if (problem.spec.intercept) {
      output.null_coefficients[0] = predictor - offset_share(likelihood, statistics_.offsets());
    }
  }
}

double ProblemBuilder::null_intercept(const Output& output) const {
  const Likelihood likelihood = options_.spec.likelihood;
  return typical_predictor(likelihood, statistics_.targets()[output.target], output.coding) -
         offset_share(likelihood, statistics_.offsets());
}

// Without an intercept, coefficients of 0 give no valid mean. The start is then the least-squares
// fit of a constant predictor to the features.
void ProblemBuilder::start_within_range(Problem& problem) {
  constexpr int64_t most_features = 4096;
  if (problem.features() > most_features) return;
  Problem unpenalized = problem;
  unpenalized.spec = {.intercept = false};
  unpenalized.by_feature = std::make_shared<FeaturePenalties>();
  Query query = unpenalized.query(Rows::all);
  const Coding always_zero = Coding::of_class(infinity);
  query.columns.push_back({SumsWanted::hessian, 0, always_zero, Vector(problem.size())});
  for (const Output& output : problem.outputs) {
    query.columns.push_back({SumsWanted::gradient, 0, always_zero, Vector(problem.size())});
    query.columns.back().coefficients[0] = -typical_predictor(
        problem.spec.likelihood, statistics_.targets()[output.target], output.coding);
  }
  const Sums sums = passes_.evaluate_all(query);
  const auto curvature = Curvature::from_sums({sums.columns[0].curvature, SumsWanted::hessian, 1},
                                              Penalty(unpenalized));
  for (size_t k = 0; k < problem.outputs.size() && curvature->is_sound; ++k) {
    problem.outputs[k].null_coefficients =
        scaled(-1, curvature->solve(sums.columns[k + 1].gradient));
  }
}

}  // namespace glmfeed::trainer
