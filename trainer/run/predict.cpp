#include "trainer/run/predict.hpp"

#include "trainer/glm/targets.hpp"
#include "trainer/run/meter.hpp"
#include "wire/screen.hpp"

namespace glmfeed {
namespace {

void check_against_model(const Model& model, const Design& design, const Manifest& manifest) {
  const std::string& path = manifest.files[0].path;
  if (find_tensor(manifest.schema, features_name) < 0) {
    throw input_error("{}: the data has no features \"x\"", path);
  }
  if (design.layout != Layout::csr && design.features != std::ssize(model.coef[0])) {
    throw input_error("{} has {} features, but the model has {}", path, design.features,
                      model.coef[0].size());
  }
  const int y = find_tensor(manifest.schema, targets_name);
  if (y >= 0 && manifest.schema[y].columns() != std::ssize(model.coef)) {
    throw input_error("{} has {} targets, but the model has {} outputs", path,
                      manifest.schema[y].columns(), model.coef.size());
  }
}

// Sums the model's loss on a back end, beside the tally of the targets.
class Scoring {
 public:
  Scoring(const Model& model, const Design& design, const Catalog& catalog, Evaluator& evaluator)
      : evaluator_(evaluator),
        codings_(model.labels.empty() ? std::vector<Coding>(model.coef.size()) : model.labels),
        targets_(model.spec, codings_, catalog),
        scorer_(model.spec.likelihood.family, codings_) {
    Query query{
        model.spec.likelihood, Rows::all, std::vector<double>(design.features), {}, design.history};
    for (int64_t k = 0; k < std::ssize(model.coef); ++k) {
      std::vector<double> weights = model.coef[k];
      weights.insert(weights.begin(), model.intercept[k]);
      weights.resize(design.features + 1);
      query.columns.push_back({Terms::gradient, k, codings_[k], std::move(weights)});
    }
    evaluator.begin(query);
  }

  // `complete` has no missing values.
  void add(std::shared_ptr<const Batch> complete) {
    targets_.check(*complete);
    scorer_.add(*complete);
    evaluator_.add(std::move(complete));
  }

  void finish(PredictResult& result) {
    const Sums sums = evaluator_.finish();
    result.rows_scored = sums.rows;
    for (int64_t k = 0; sums.rows > 0 && k < std::ssize(sums.columns); ++k) {
      result.scores.push_back(scorer_.scores(k, sums.columns[k].loss));
    }
  }

 private:
  Evaluator& evaluator_;
  std::vector<Coding> codings_;
  Targets targets_;
  Scorer scorer_;
};

}  // namespace

Dataset dataset_for(const Model& model, Dataset dataset) {
  dataset.missing = Missing::keep;
  if (!model.spikes) {
    // A model of unnamed columns takes them by position.
    if (model.features.empty() && !model.coef[0].empty()) return dataset;
    dataset.for_model = dataset.targets.empty();
    if (dataset.features.empty()) dataset.features = model.features;
    if (dataset.targets.empty()) dataset.targets = model.outputs;
    return dataset;
  }
  const SpikeOptions given = dataset.spikes.value_or(SpikeOptions{});
  SpikeOptions& spikes = dataset.spikes.emplace(*model.spikes);
  spikes.intervals = given.intervals;
  spikes.sample_rate = given.sample_rate;
  spikes.covariates = given.covariates;
  if (spikes.covariates.empty() != spikes.covariate_bases.empty()) {
    throw input_error("--covariates: the model was fitted {}",
                      spikes.covariates.empty() ? "with some, so give their file" : "without any");
  }
  dataset.for_model = true;
  dataset.targets = model.outputs;
  dataset.features.clear();
  for (const Covariate& covariate : spikes.covariate_bases)
    dataset.features.push_back(covariate.name);
  return dataset;
}

PredictResult predict(Feed& feed, const Model& model, Evaluator& evaluator,
                      const PredictOptions& options, RunObserver& observer) {
  const Catalog& catalog = *feed.catalog();
  const Manifest& manifest = catalog.manifest();
  const Design design(manifest);
  check_against_model(model, design, manifest);
  std::optional<PredictionWriter> writer;
  std::optional<Scoring> scoring;
  if (options.out != nullptr) {
    writer.emplace(model, design, manifest, *options.out, options.format, options.scale);
  }
  if (find_tensor(manifest.schema, targets_name) >= 0) {
    scoring.emplace(model, design, catalog, evaluator);
  } else if (!writer) {
    throw input_error("{} has no target to score; -o writes the predictions",
                      manifest.files[0].path);
  }

  Meter meter(catalog.rows());
  feed.sweep(all_batches(feed.catalog()),
             [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
               // The original goes along, since it holds the feed's slot.
               const auto pair =
                   std::make_shared<std::pair<Batch, std::shared_ptr<const Batch>>>(*batch, batch);
               screen(pair->first, Missing::drop, catalog);
               if (scoring) scoring->add({pair, &pair->first});
               if (writer) writer->write(*batch, observer);
               meter.add(*batch, fresh);
               observer.progress(meter.measure({.pass = 1}, 0));
               return true;
             });
  PredictResult result{catalog.rows()};
  if (scoring) scoring->finish(result);
  return result;
}

}  // namespace glmfeed
