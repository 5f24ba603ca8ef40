#include "cli/commands.hpp"

#include "base/text.hpp"
#include "cli/expected_work.hpp"
#include "cli/session.hpp"
#include "cli/signals.hpp"
#include "cli/training.hpp"
#include "report/json_report.hpp"
#include "report/model_summary.hpp"
#include "report/profile_summary.hpp"
#include "report/summary.hpp"
#include "trainer/model/export_model.hpp"
#include "trainer/model/model_file.hpp"
#include "trainer/predict/export_features.hpp"

namespace glmfeed::cli {
namespace {

SessionOptions without_cache(SessionOptions options) {
  options.feed.cache_bytes = 0;
  return options;
}

// The null model of rows with offsets may take further passes, which a small cache spares small
// data.
SessionOptions session_for(const PredictCommand& command) {
  SessionOptions options = without_cache(command.session);
  const trainer::Model& model = command.model;
  const bool has_offsets = data::find_input(model.inputs, data::Role::offset) != nullptr ||
                           data::find_input(model.inputs, data::Role::exposure) != nullptr ||
                           !options.dataset.offset.empty() || !options.dataset.exposure.empty();
  if (command.scores && has_offsets && !trainer::has_null_formula(model.spec.likelihood)) {
    options.feed.use = trainer::DataUse::passes;
    options.feed.cache_bytes = 64 * mebibyte;
  }
  return options;
}

// Whether an output's name ends in `second`. Standard output takes `first`.
bool has_second_ending(const std::string& path, std::string_view first, std::string_view second) {
  if (lower_case(path).ends_with(second)) return true;
  if (lower_case(path).ends_with(first) || path.starts_with("/dev/")) return false;
  throw input_error("-o {}: the name must end in {} or {}", path, first, second);
}

}  // namespace

int execute(const PrintCommand& command) {
  print(command.text);
  return 0;
}

int execute(const FitCommand& command) {
  Training training(command,
                    command.checkpoint ? trainer::DataUse::saved : trainer::DataUse::passes,
                    [&](const data::Manifest& manifest) {
                      return workload_of_fit(command.fit, manifest, threads_of(command.session));
                    });
  trainer::FitOptions options = command.fit;
  training.complete(options);
  training.warn_before(options);
  Session& session = training.session();
  return training.conclude(
      trainer::fit(session.feed(), training.evaluator(), options, session.console()), options);
}

int execute(const PredictCommand& command) {
  const trainer::Model& model = command.model;
  std::optional<AtomicFile> output;
  trainer::PredictOptions options{.scores = command.scores};
  if (command.output) {
    options.format = command.format ? *command.format
                     : has_second_ending(*command.output, ".csv", ".npy")
                         ? trainer::TableFormat::npy
                         : trainer::TableFormat::csv;
    protect_input(command.model_path, *command.output);
    options.out = &output.emplace(*command.output);
  }
  if (command.hertz && model.spikes) options.scale = 1 / data::seconds_of(model.spikes->bin_ns);
  trainer::DeviceChoice device(command.device, [](const data::Manifest& /*manifest*/) {
    return trainer::Workload{trainer::Workload::Kind::scoring};
  });
  Session session(session_for(command), &device);
  if (command.output) session.protect_inputs_from(*command.output);
  Console& console = session.console();
  if (!model.is_done()) console.warn(fmt::format("{} did not converge", command.model_path));
  const auto evaluator = session.make_evaluator(device, model.spec.likelihood, false);
  const trainer::PredictResult result =
      trainer::predict(session.feed(), model, *evaluator, options, console);
  throw_if_interrupted();
  if (output) output->commit();
  session.warn_of_absent_chunks();
  if (output && output->is_standard_output()) return 0;
  if (command.session.json) {
    console.print(report::json_report(result, model));
  } else if (!command.session.quiet) {
    console.print(report::score_table(result, model));
  }
  return 0;
}

int execute(const ExportCommand& command) {
  const bool is_for_nemos = has_second_ending(command.output, ".csv", ".npz");
  const trainer::Model model = trainer::load_model(command.model_path);
  protect_input(command.model_path, command.output);
  AtomicFile output(command.output);
  if (is_for_nemos && model.spec.group_lasso) {
    Console(false, LogFormat::text, command.host)
        .warn(
            "nemos will predict alike, but a further fit there knows neither these groups nor a "
            "ridge beside them");
  }
  is_for_nemos ? trainer::export_for_nemos(model, output) : trainer::export_filters(model, output);
  output.commit();
  return 0;
}

int execute(const ProfileCommand& command) {
  std::optional<AtomicFile> output;
  if (command.output) output.emplace(*command.output);
  Session session(without_cache(command.session));
  if (command.output) session.protect_inputs_from(*command.output);
  trainer::Feed& feed = session.feed();
  Console& console = session.console();
  console.say(report::data_summary(*feed.catalog()));
  const bool is_json = command.session.json || (output && output->is_standard_output());
  const auto show = [&](const std::string& text) {
    if (!is_json) console.print(text);
  };
  std::string json;
  if (command.sweep) {
    show(report::sweep_header());
    const trainer::SweepResult result =
        trainer::sweep(feed, *command.sweep, command.profile, console,
                       [&](const trainer::SweepPoint& point) { show(report::sweep_line(point)); });
    show(report::sweep_advice(result));
    json = report::json_report(result, feed);
  } else {
    const trainer::ProfileResult result = trainer::profile(feed, command.profile, console);
    show(report::profile_summary(result));
    json = report::json_report(result, feed);
  }
  session.warn_of_absent_chunks();
  if (output) {
    output->write(json);
    output->commit();
  }
  if (command.session.json && !(output && output->is_standard_output())) console.print(json);
  return 0;
}

int execute(const InspectCommand& command) {
  std::optional<AtomicFile> output;
  if (command.output) output.emplace(*command.output);
  Session session(without_cache(command.session));
  trainer::Feed& feed = session.feed();
  if (command.output && output) {
    session.protect_inputs_from(*command.output);
    trainer::export_features(feed, *output, session.console());
    session.warn_of_absent_chunks();
  } else {  // Reading the first batch shows whether the columns are what they seem.
    feed.sweep(trainer::all_batches(feed.catalog()),
               [](const auto& /*batch*/, bool /*fresh*/) { return false; });
  }
  if (output && output->is_standard_output()) return 0;
  session.console().print(command.session.json ? report::json_report(*feed.catalog())
                                               : report::inspection(*feed.catalog()));
  return 0;
}

}  // namespace glmfeed::cli
