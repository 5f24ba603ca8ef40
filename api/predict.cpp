// Session::predict: a model's mean responses and scores on other data.
#include "api/expected_work.hpp"
#include "api/field_table.hpp"
#include "api/fit_plan.hpp"
#include "api/open_feed.hpp"
#include "api/spelling.hpp"
#include "api/syntax.hpp"
#include "api/table_output.hpp"
#include "report/html/pages.hpp"
#include "report/json_report.hpp"
#include "report/model_summary.hpp"
#include "report/tables.hpp"
#include "trainer/model/model_data.hpp"
#include "trainer/model/unseen_levels.hpp"
#include "trainer/predict/table_sinks.hpp"

namespace glmfeed::api {
namespace {

FeedPlan plan_prediction(const trainer::Model& model, const PredictSpec& spec) {
  if (model.spikes && !(spec.target.empty() && spec.features.empty()))
    throw input_error("[[target]] and [[features]]: the model settles these, so leave them out");
  if (model.is_multinomial() && names_offsets(spec))
    throw input_error("[[offset]] and [[exposure]]: a multinomial model takes neither");
  data::Dataset dataset = dataset_of(spec, model.spikes);
  if (spec.no_scores && !spec.output && !spec.returns_means)
    throw input_error("[[no_scores]] needs [[output]]");
  name_synthetic_family(dataset.paths, model.spec.likelihood.family);
  FeedPlan plan{trainer::dataset_for(model, dataset)};
  plan.dataset.kept = spec.keep;
  if (spec.no_scores && !model.spikes) plan.dataset.targets.clear();

  // With offsets, the null model may take further passes. A small cache spares small data those.
  const bool has_offsets = names_offsets(spec) || model.formula ||
                           data::find_input(model.inputs, data::Role::offset) != nullptr ||
                           data::find_input(model.inputs, data::Role::exposure) != nullptr;
  if (!spec.no_scores && has_offsets && !trainer::has_null_formula(model.spec.likelihood)) {
    plan.options.use = trainer::DataUse::passes;
    plan.options.cache_bytes = 64 * mebibyte;
  }
  return plan;
}

TableFormat table_format(const PredictSpec& spec) {
  if (const auto format = syntax::chosen<TableFormat>(spec.output_format)) return *format;
  return spec.output ? format_of(*spec.output, ".npy") : TableFormat::npy;
}

trainer::PredictOptions predict_options(const trainer::Model& model, const PredictSpec& spec,
                                        double scale) {
  const bool has_names = spec.output && table_format(spec) != TableFormat::npy;
  if (!spec.keep.empty() && !has_names)
    throw input_error("[[keep]] needs an [[output]] that ends in .csv or .parquet");
  if (spec.interval && !spec.output && !spec.returns_means)
    throw input_error("[[interval]] needs [[output]]");
  if (spec.interval) trainer::check_intervals(model);
  const bool diagnoses = spec.diagnostics || spec.report;
  if (diagnoses &&
      (spec.no_scores || model.spikes || model.coef.size() > trainer::max_diagnosed_outputs)) {
    throw input_error(
        "{} needs the targets of a table or an array, and a model of at most {} outputs",
        spec.report ? "[[report]]" : "[[diagnostics]]", trainer::max_diagnosed_outputs);
  }
  return {nullptr, has_names && model.spikes, spec.interval, scale, !spec.no_scores, diagnoses};
}

std::unique_ptr<data::TableSink> make_prediction_sink(const trainer::Model& model,
                                                      const PredictSpec& spec, int64_t rows,
                                                      AtomicFile& out) {
  if (table_format(spec) != TableFormat::npy)
    return make_table_sink(table_format(spec), spec.output.value(), out);
  std::vector<int64_t> shape{rows};
  if (model.coef.size() > 1 || model.spikes) shape.push_back(std::ssize(model.coef));
  if (spec.interval) shape.push_back(3);
  return trainer::make_npy_sink(out, shape);
}

Predictions run_predict(const Session& session, const trainer::Model& fitted,
                        const std::string& model_path, const PredictSpec& spec, double scale) {
  trainer::PredictOptions options = predict_options(fitted, spec, scale);
  const std::optional<trainer::Model> ready =
      trainer::with_unseen_levels(fitted, syntax::chosen<data::Unseen>(spec.unseen).value());
  const trainer::Model& model = ready ? *ready : fitted;
  const FeedPlan plan = plan_prediction(model, spec);
  const std::unique_ptr<AtomicFile> output = open_output(spec.output);
  const auto page =
      spec.report ? std::make_unique<AtomicFile>(*spec.report, "[[report]]") : nullptr;
  if (output && page && have_same_target(*page, *output))
    throw input_error("[[report]] and [[output]] name the same file");
  trainer::DeviceChoice device(syntax::chosen<trainer::Device>(spec.device).value(),
                               [&](const data::Manifest& manifest) {
                                 return workload_of_prediction(std::ssize(model.coef), manifest);
                               });
  OpenFeed open(session, spec, plan, &device);
  for (const Text& path : {spec.output, spec.report}) {
    if (!path) continue;
    protect_input(model_path, *path);
    open.protect_inputs_from(*path);
  }
  const data::Manifest& manifest = open.feed().catalog()->manifest();
  Predictions predictions;
  const auto sink = output ? make_prediction_sink(model, spec, manifest.rows(), *output)
                    : spec.returns_means ? trainer::make_memory_sink(predictions.means)
                                         : nullptr;
  if (!output && sink)
    predictions.means.reserve(manifest.rows() * model.coef.size() * (spec.interval ? 3 : 1));
  options.sink = sink.get();
  Reporter& reporter = open.reporter();
  if (!model.is_done())
    reporter.warn((model_path.empty() ? "the model" : model_path) + " did not converge");
  const auto evaluator = open.make_evaluator(device, model.spec.likelihood, {.cache = false});
  const trainer::PredictResult result =
      trainer::predict(open.feed(), model, *evaluator, options, reporter);
  reporter.throw_if_stopped();
  if (output) output->commit();
  open.warn_of_absent_chunks();
  if (page) {
    page->write(report::scores_page(fitted, result, spec.data.at(0)));
    page->commit();
  }
  predictions.rows = result.rows;
  if (options.diagnoses)
    predictions.diagnostics = public_columns(report::diagnostics_table(model, result.diagnostics));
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
