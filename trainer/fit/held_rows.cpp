#include "trainer/fit/held_rows.hpp"

#include "base/machine.hpp"
#include "trainer/model/model_data.hpp"
#include "trainer/query/multinomial.hpp"
#include "trainer/solve/vectors.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t probe_runs = 64;

int64_t choose_probe_rows(const Feed& feed, const Problem& problem) {
  const data::Catalog& catalog = *feed.catalog();
  // Computing on the producers is meant to spare the link.
  const double bytes = feed.placement() == Placement::producer ? 256 * kibibyte : 8 * mebibyte;
  const auto rows = static_cast<double>(catalog.rows());
  const double row_bytes = std::max(1.0, static_cast<double>(catalog.manifest().bytes()) / rows);
  const double row_work =
      (problem.values_per_row + 8) * static_cast<double>(problem.runs() * problem.outputs.size());
  const double least = std::max(2048.0, std::min(bytes / row_bytes, 2e6 / row_work));
  double chosen = problem.design.history() != nullptr ? std::max(rows / 32, 1e5)
                                                      : std::clamp(rows / 64, least, 8 * least);
  const Likelihood likelihood = problem.spec.likelihood;
  if (likelihood.is_discrete() && problem.classes.empty() && problem.design.history() == nullptr) {
    // The probe needs about 100 rows of a rare outcome.
    const double mean = mean_at(likelihood.link, problem.outputs[0].null_coefficients[0]);
    const double rarer = likelihood.family == Family::binomial ? std::min(mean, 1 - mean) : mean;
    chosen = std::max(chosen, std::min(100 / rarer, 128 * mebibyte / row_bytes));
  }
  return static_cast<int64_t>(std::min(chosen, rows));
}

data::Dataset validation_dataset(const data::Dataset& training, const data::Dataset& named,
                                 const Model& model) {
  data::Dataset dataset = named;
  if (dataset.paths.empty()) dataset.paths = training.paths;
  dataset.format = training.format;
  dataset.are_files_live = training.are_files_live;
  dataset.csv = training.csv;
  dataset.csv.skip_footer.reset();
  // Where features have no names, the options may name arrays in a Zarr or HDF5 group.
  if (model.features.empty() && !model.formula) {
    dataset.features = training.features;
    dataset.targets = training.targets;
  }
  if ((dataset.spikes = training.spikes)) {
    dataset.spikes->intervals = named.spikes ? named.spikes->intervals : "";
  }
  dataset = dataset_for(model, std::move(dataset));
  dataset.missing = training.missing;
  return dataset;
}

// Each feature's mean square over the rows that were summed.
std::vector<double> mean_squares(const Sums& sums, const Problem& problem) {
  const std::span diagonal = std::span(sums.columns[0].curvature).last(problem.run_size());
  return scaled(1 / diagonal[0], {diagonal.begin(), diagonal.end()});
}

// If a feature's sum of squares exceeds the probe's estimate by more than chance explains, the
// excess may all lie in one row, and becomes the feature's peak.
void raise_peaks(StochasticSettings& settings, Passes& passes, const Problem& problem) {
  Query query = problem.query(Rows::scoring);
  const Output& output = problem.outputs[0];
  add_columns({SumsWanted::diagonal, output.target, output.coding, output.null_coefficients,
               Measure::expected},
              problem.classes, query);
  const std::vector<double> seen = mean_squares(settings.probe(query).get(), problem);
  const std::vector<double> all = mean_squares(passes.evaluate_all(query), problem);
  const auto rows = static_cast<double>(problem.rows);
  const double chance = 16 * rows / static_cast<double>(settings.probe_rows);
  for (size_t j = 1; j < all.size(); ++j) {
    const double missed = (all[j] - 1.5 * seen[j]) * rows;
    if (missed > chance * settings.peaks[j] && std::isfinite(missed)) settings.peaks[j] = missed;
  }
}

}  // namespace

HeldRows answered_over(Batches batches, int64_t features, const MakeEvaluator& make_evaluator,
                       int64_t threads) {
  const auto held = std::make_shared<Batches>(std::move(batches));
  const auto answer = [=](Query query) {
    query.centre.resize(std::max(features, query.features()));
    for (QueryColumn& column : query.columns) column.coefficients.resize(query.features() + 1);
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(threads);
    evaluator->begin(query);
    for (const auto& batch : *held) evaluator->add(batch);
    return evaluator->finish();
  };
  return [=](Query query) { return std::async(std::launch::async, answer, std::move(query)); };
}

Batches add_probe(StochasticSettings& settings, ProblemBuilder& builder, const Problem& problem) {
  const Feed& feed = builder.feed();
  Passes& passes = builder.passes();
  Batches batches;
  int64_t complete = 0;  // Nearly all rows may have a missing value.
  for (int64_t rows = choose_probe_rows(feed, problem); complete < 256 && !settings.is_probe_whole;
       rows *= 8) {
    batches = passes.hold(scattered_sample(feed.catalog(), rows, probe_runs, settings.seed + 1));
    settings.is_probe_whole = rows >= problem.rows;
    for (complete = 0; const auto& batch : batches) complete += batch->rows();
  }
  settings.probe_rows = complete;
  FeatureScales scales(problem);
  const bool counts_all =
      settings.method == Method::hogwild && problem.sparse && problem.spec.alpha > 0;
  if (counts_all) {
    passes.visit_all([&](const data::Batch& batch) { scales.add(batch); });
  } else {
    for (const auto& batch : batches) scales.add(*batch);
  }
  settings.scores_pass = [&feed, has_target = settings.options.target_loss.has_value()] {
    return feed.placement() == Placement::producer || (feed.has_cached_all() && !has_target);
  };
  settings.peaks = scales.peaks();
  settings.shares = std::make_shared<std::vector<double>>(scales.shares());
  settings.probe = answered_over(batches, 0, builder.options().make_host_evaluator, 0);
  // A run of a pass or two is meant to read little.
  if (!counts_all && !settings.is_probe_whole && problem.design.history() == nullptr &&
      settings.max_passes > 2) {
    raise_peaks(settings, passes, problem);
  }
  return batches;
}

std::string add_validation(StochasticSettings& settings, const ProblemBuilder& builder,
                           const data::Dataset& named, Model model) {
  Feed& feed = builder.feed();
  const FitOptions& options = builder.options();
  Batches batches;
  int64_t features = 0;
  std::string digest;
  const data::Manifest& training = feed.catalog()->manifest();
  model.outputs = training.target_names;  // Also the silent units, so that all keep their places.
  model.coef.resize(count_targets(training));
  model.coef[0].resize(builder.design().features);
  const auto read = [&] {
    const data::Catalog& catalog = *feed.catalog();
    const data::Manifest& manifest = catalog.manifest();
    const std::string& path = manifest.files[0].path;
    const design::Design design(manifest);
    features = builder.design().used_columns() == nullptr ? design.features : 0;
    if (options.checkpoint) digest = feed.digest();
    check_against_model(model, design, manifest);
    if (data::find_tensor(manifest.schema, data::targets_name) < 0) {
      throw input_error("{} has no target{}", path,
                        manifest.text || !manifest.feature_names.empty()
                            ? ""
                            : "; name its array with [[validation_labels]]");
    }
    if (manifest.bytes() > usable_memory_bytes() / 3) {
      throw input_error("{} is kept in memory, and would take over a third of it; give fewer rows",
                        path);
    }
    Targets own(model.spec.likelihood, catalog);
    own.take(builder.targets().codings(), builder.targets().classes());
    for (Feed::Sweep sweep(feed, all_batches(feed.catalog())); !sweep.is_done();) {
      const std::shared_ptr<const data::Batch> batch = feed.detach(sweep.next());
      own.check(*batch);
      if (batch->rows() > 0) batches.push_back(batch);
    }
    if (batches.empty()) throw input_error("{} has no complete row", path);
  };
  try {
    feed.borrow(validation_dataset(feed.dataset(), named, model), read);
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("[[validation]]: {}", error.what()));
  }
  settings.validation =
      answered_over(std::move(batches), features, options.make_host_evaluator, options.threads);
  return digest;
}

}  // namespace glmfeed::trainer
