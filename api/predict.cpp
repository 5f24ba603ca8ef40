// Session::predict: a model's mean responses and scores on other data.
#include "api/field_table.hpp"
#include "api/fit_plan.hpp"
#include "api/open_feed.hpp"
#include "api/spelling.hpp"
#include "api/syntax.hpp"
#include "report/json_report.hpp"
#include "report/model_summary.hpp"
#include "trainer/model/model_data.hpp"

namespace glmfeed::api {
namespace {

FeedPlan plan_prediction(const trainer::Model& model, const PredictSpec& spec) {
  if (model.spikes && !(spec.target.empty() && spec.features.empty()))
    throw input_error("[[target]] and [[features]]: the model settles these, so leave them out");
  const bool is_given_offsets =
      !(spec.offset.value_or("").empty() && spec.exposure.value_or("").empty());
  if (model.is_multinomial() && is_given_offsets)
    throw input_error("[[offset]] and [[exposure]]: a multinomial model takes neither");
  data::Dataset dataset = dataset_of(spec, model.spikes);
  if (spec.no_scores && !spec.output && !spec.returns_means)
    throw input_error("[[no_scores]] needs [[output]]");
  name_synthetic_family(dataset.paths, model.spec.likelihood.family);
  FeedPlan plan{trainer::dataset_for(model, dataset)};
  if (spec.no_scores && !model.spikes) plan.dataset.targets.clear();

  // With offsets, the null model may take further passes. A small cache spares small data those.
  const bool has_offsets = is_given_offsets || model.formula ||
                           data::find_input(model.inputs, data::Role::offset) != nullptr ||
                           data::find_input(model.inputs, data::Role::exposure) != nullptr;
  if (!spec.no_scores && has_offsets && !trainer::has_null_formula(model.spec.likelihood)) {
    plan.options.use = trainer::DataUse::passes;
    plan.options.cache_bytes = 64 * mebibyte;
  }
  return plan;
}

trainer::TableFormat table_format(const PredictSpec& spec) {
  if (const auto format = syntax::chosen<trainer::TableFormat>(spec.output_format)) return *format;
  return spec.output && is_other_than_csv(*spec.output, ".npy") ? trainer::TableFormat::npy
                                                                : trainer::TableFormat::csv;
}

Predictions run_predict(const Session& session, const trainer::Model& model,
                        const std::string& model_path, const PredictSpec& spec, double scale) {
  const FeedPlan plan = plan_prediction(model, spec);
  Predictions predictions;
  trainer::PredictOptions options{.format = table_format(spec), .scores = !spec.no_scores};
  if (spec.output) protect_input(model_path, *spec.output);
  const std::unique_ptr<AtomicFile> output = open_output(spec.output);
  options.out = output.get();
  if (!output && spec.returns_means) options.means = &predictions.means;
  options.scale = scale;
  trainer::DeviceChoice device(syntax::chosen<trainer::Device>(spec.device).value(),
                               [](const data::Manifest& /*manifest*/) {
                                 return trainer::Workload{trainer::Workload::Kind::scoring};
                               });
  OpenFeed open(session, spec, plan, &device);
  if (spec.output) open.protect_inputs_from(*spec.output);
  Reporter& reporter = open.reporter();
  if (!model.is_done())
    reporter.warn((model_path.empty() ? "the model" : model_path) + " did not converge");
  const auto evaluator = open.make_evaluator(device, model.spec.likelihood, false);
  const trainer::PredictResult result =
      trainer::predict(open.feed(), model, *evaluator, options, reporter);
  reporter.throw_if_stopped();
  if (output) output->commit();
  open.warn_of_absent_chunks();
  predictions.rows = result.rows;
  const data::Manifest& manifest = open.feed().catalog()->manifest();
  for (const auto [start, rows] : manifest.stretches)
    predictions.intervals.emplace_back(data::seconds_of(start),
                                       data::seconds_of(start + rows * manifest.bin_ns));
  predictions.report = {report::score_table(result, model), report::json_report(result, model)};
  return predictions;
}

// Without the fields of a recording, the data for a formula of covariates is a table of those.
Predictions predict_any(const Session& session, const trainer::Model& model,
                        const std::string& model_path, const PredictSpec& spec) {
  if (spec.hertz && !model.spikes) throw input_error("[[hertz]]: the model is not of spikes");
  const double scale = spec.hertz && model.spikes ? 1 / data::seconds_of(model.spikes->bin_ns) : 1;
  if (!model.spikes || !model.formula || spec.spikes || spec.covariates || spec.intervals)
    return run_predict(session, model, model_path, spec, scale);
  try {
    return run_predict(session, trainer::tuning_curves_of(model), model_path, spec, scale);
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    throw input_error("{}; if the data is a recording, give its [[covariates]]", error.what());
  }
}

}  // namespace

Predictions Session::predict(const Model& model, const PredictSpec& spec) const {
  return with_public_errors(options_.spelling, [&] {
    return predict_any(*this, *model.model_, model.path_, completed(spec));
  });
}

}  // namespace glmfeed::api
