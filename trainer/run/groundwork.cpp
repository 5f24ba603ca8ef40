#include "trainer/run/groundwork.hpp"

#include "trainer/glm/start.hpp"
#include "trainer/solve/curvature.hpp"

namespace glmfeed {
namespace {

// A centre need only be near the mean, so few rows will do.
constexpr int64_t survey_rows = 2048;
constexpr int64_t survey_bytes = 16 * mebibyte;
constexpr int64_t survey_runs = 32;

const Catalog& fittable(const Catalog& catalog) {
  const Manifest& manifest = catalog.manifest();
  const std::string& path = manifest.files[0].path;
  const int y = find_tensor(manifest.schema, targets_name);
  if (y < 0 || manifest.schema[y].columns() == 0) {
    throw input_error("{}: a fit needs a target; name it with {}", path,
                      manifest.format == "npy" || manifest.format == "zarr" ? "--labels ARRAY"
                                                                            : "--target COLUMN");
  }
  if (find_tensor(manifest.schema, features_name) < 0 || manifest.schema[y].layout == Layout::csr) {
    throw input_error("{}: a fit needs features \"x\" and dense targets \"y\"", path);
  }
  if (catalog.rows() == 0) throw input_error("{}: there are no rows", path);
  return catalog;
}

}  // namespace

Groundwork::Groundwork(Feed& feed, Evaluator& evaluator, const FitOptions& options,
                       RunObserver& observer)
    : feed_(feed),
      catalog_(fittable(*feed.catalog())),
      options_(options),
      observer_(observer),
      design_(catalog_.manifest()),
      targets_(options.spec.likelihood, catalog_),
      passes_(feed, evaluator, targets_, options, observer),
      survey_(take_survey()) {
  if (design_.features == 0 && !options.spec.intercept) {
    throw input_error("{}: with no features and --no-intercept there is nothing to fit",
                      catalog_.manifest().files[0].path);
  }
  const bool has_classes = options.spec.likelihood.family == Family::multinomial;
  if (has_classes || options.estimates_theta) {
    passes_.visit_all([&](const Batch& batch) { histogram_.add(batch); });
  }
  has_classes ? targets_.choose_classes(histogram_) : targets_.choose_codings(survey_);
}

// Takes ever larger samples until one shows enough of every target. Only all rows show which
// units are silent, or how near the offsets bring a mean to the edge of its range.
Survey Groundwork::take_survey() {
  const Manifest& manifest = catalog_.manifest();
  if (design_.history) census_.emplace(manifest, options_.spec);
  const bool needs_all = census_ || (manifest.has_offsets() && has_edge(options_.spec.likelihood));
  const int64_t row_bytes = std::max<int64_t>(1, manifest.bytes() / catalog_.rows());
  for (int64_t rows = std::clamp(survey_bytes / row_bytes, survey_runs, survey_rows);; rows *= 32) {
    rows = needs_all ? catalog_.rows() : std::min(rows, catalog_.rows());
    Survey survey(design_, count_targets(manifest));
    passes_.visit(scattered_sample(feed_.catalog(), rows, survey_runs, options_.seed), rows,
                  [&](const Batch& batch) {
                    survey.add(batch);
                    if (census_) census_->add(batch);
                  });
    const bool is_enough = std::ranges::all_of(survey.targets(), [&](const Survey::Target& target) {
      return is_conclusive(options_.spec.likelihood.family, target);
    });
    if (is_enough || (rows == catalog_.rows() && survey.rows() > 0)) return survey;
    if (rows == catalog_.rows()) {
      throw input_error(
          "{}: every row has a missing value{}; --missing error names the first",
          manifest.files[0].path,
          find_tensor(manifest.schema, weights_name) < 0 ? "" : " or a weight of zero");
    }
  }
}

Problem Groundwork::make_problem(const ModelSpec& spec) {
  Problem problem{spec,
                  catalog_.rows(),
                  design_.layout != Layout::dense,
                  design_.values_per_row,
                  spec.intercept ? survey_.centre() : Vector(design_.features),
                  {},
                  design_.history,
                  design_.groups,
                  design_.encoding};
  choose_outputs(problem, survey_, targets_, histogram_);
  if (problem.outputs.empty()) {
    throw input_error("{}: no target unit has a spike in any row; do the --intervals cover them?",
                      catalog_.manifest().files[0].path);
  }
  for (Output& output : problem.outputs) {
    if (!options_.allowed.empty()) output.allowed = options_.allowed[output.target];
  }
  if (has_edge(spec.likelihood) && !spec.intercept) start_within_range(problem);
  if (census_) {
    for (const auto& warning : {census_->silence(), census_->separation(problem.outputs)}) {
      if (warning) observer_.warn(*warning);
    }
  }
  return problem;
}

// Weights of 0 give no valid mean, so the features stand in for the intercept, by least squares.
void Groundwork::start_within_range(Problem& problem) {
  constexpr int64_t most_features = 4096;
  if (problem.features() > most_features) return;
  Problem unpenalized = problem;
  unpenalized.spec = {.intercept = false};
  Query query = unpenalized.query(Rows::all);
  const Coding always_zero = Coding::of_class(infinity);
  query.columns.push_back({Terms::hessian, 0, always_zero, Vector(problem.size())});
  for (const Output& output : problem.outputs) {
    query.columns.push_back({Terms::gradient, 0, always_zero, Vector(problem.size())});
    query.columns.back().weights[0] = -typical_predictor(
        problem.spec.likelihood, survey_.targets()[output.target], output.coding);
  }
  const Sums sums = passes_.evaluate_all(query);
  const auto curvature =
      Curvature::from_sums(sums.columns[0].curvature, Terms::hessian, 1, unpenalized, {});
  for (size_t k = 0; k < problem.outputs.size() && curvature->is_sound(); ++k) {
    problem.outputs[k].null_weights = scaled(-1, curvature->solve(sums.columns[k + 1].gradient));
  }
}

}  // namespace glmfeed
