#include "cli/training.hpp"

#include <filesystem>

#include "cli/commands.hpp"
#include "cli/mask.hpp"
#include "cli/signals.hpp"
#include "report/json_report.hpp"
#include "report/model_summary.hpp"
#include "report/summary.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/model/model_file.hpp"

namespace glmfeed::cli {
namespace {

SessionOptions with_use(SessionOptions options, trainer::DataUse use) {
  options.feed.use = use;
  return options;
}

}  // namespace

// Producers use a GPU only if told to, so that those with and without one give the same bits.
Training::Training(const FitCommand& command, trainer::DataUse use,
                   trainer::DeviceChoice::WorkloadOf workload_of)
    : command_(command),
      is_here_(command.session.feed.compute == trainer::Placement::trainer),
      output_(command.output),
      device_(is_here_ ? command.device : trainer::Device::cpu, std::move(workload_of)),
      session_(with_use(command.session, use), &device_) {
  protect_inputs_from(command.output);
  if (command.checkpoint) {
    protect_inputs_from(*command.checkpoint);
    const AtomicFile trial(*command.checkpoint, "--checkpoint");
    if (!trial.target().empty() && trial.target() == output_.target()) {
      throw input_error("--checkpoint and -o name the same file");
    }
  }
  session_.console().say(report::data_summary(*session_.feed().catalog()));
  evaluator_ = session_.make_evaluator(device_, command.fit.spec.likelihood,
                                       command.session.feed.cache_bytes != 0);
}

bool Training::prints_text() const {
  return !command_.session.json && !command_.session.quiet && !output_.is_standard_output();
}

void Training::protect_inputs_from(const std::string& path) const {
  if (command_.mask) protect_input(*command_.mask, path);
  if (const auto& validation = command_.fit.validation) {
    for (const auto* inputs : {&validation->paths, &validation->labels}) {
      for (const std::string& input : *inputs) protect_input(input, path);
    }
  }
  session_.protect_inputs_from(path);
}

void Training::complete(trainer::FitOptions& options) {
  options.threads = session_.threads();
  options.make_host_evaluator = [](int64_t threads) {
    return trainer::make_cpu_evaluator(threads);
  };
  options.producer_device = name_of(std::max(command_.device, trainer::Device::cpu));
  if (!command_.mask) return;
  options.allowed =
      read_mask(*command_.mask, session_.root(), session_.feed().catalog()->manifest());
}

void Training::warn_before(const trainer::FitOptions& options) {
  for (const std::string& warning :
       report::warnings_before_fit(options, session_.feed().catalog()->manifest())) {
    session_.console().warn(warning);
  }
}

int Training::conclude(const trainer::FitResult& result, const trainer::FitOptions& options) {
  throw_if_interrupted();
  session_.check_mapped_files();
  output_.write(trainer::to_json(result.model));
  output_.commit();
  if (std::error_code absent; options.checkpoint && result.model.is_done() &&
                              std::filesystem::is_regular_file(options.checkpoint->path, absent)) {
    std::filesystem::remove(options.checkpoint->path, absent);
  }

  Console& console = session_.console();
  console.end_live_line();
  session_.warn_of_absent_chunks();
  for (const std::string& warning : report::warnings_after_fit(result, options))
    console.warn(warning);
  if (command_.session.json) {
    console.print(report::json_report(
        result, is_here_ ? evaluator_->description()
                         : std::string(name_of(std::max(command_.device, trainer::Device::cpu)))));
  }
  if (prints_text()) console.print(report::model_summary(result.model));
  console.say(report::fit_summary(result));
  if (result.model.is_done()) return 0;
  console.error(result.failure);
  return exit_no_optimum;
}

}  // namespace glmfeed::cli
