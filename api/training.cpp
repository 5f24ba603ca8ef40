#include "api/training.hpp"

#include <filesystem>

#include "api/expected_work.hpp"
#include "api/field_table.hpp"
#include "api/identity.hpp"
#include "api/search_store.hpp"
#include "api/spelling.hpp"
#include "report/fit_warnings.hpp"
#include "report/json_report.hpp"
#include "report/model_summary.hpp"
#include "report/summary.hpp"
#include "trainer/backend/cpu/cpu.hpp"
#include "trainer/model/model_file.hpp"

namespace glmfeed::api {
namespace {

trainer::CheckpointOptions checkpoint_options(FitPlan plan) {
  FitSpec& spec = plan.spec;
  const Texts flags = saved_flags(fields_of(spec));
  // A descent may go on for longer than was first allowed. Stochastic steps depend on that limit.
  const std::string_view ignored = trainer::is_stochastic(plan.options.method) ? "" : "max_passes";
  return {spec.checkpoint.value(), spec.checkpoint_every.value(), flags,
          [=](const Texts& saved) { return first_difference(saved, flags, Effect::fit, ignored); }};
}

}  // namespace

Training::Training(const Session& session, const FitPlan& plan,
                   trainer::DeviceChoice::WorkloadOf workload_of)
    : plan_(plan),
      output_(open_output(plan.spec.output)),
      memory_(session.options().memory),
      on_card_(features_on_card(memory_.get(), plan.feed.dataset)),
      device_(choose_device(std::move(workload_of))),
      open_(session, plan.spec, plan.feed, &device_) {
  const FitSpec& spec = plan.spec;
  if (spec.output) protect_inputs_from(*spec.output);
  if (spec.checkpoint) {
    protect_inputs_from(*spec.checkpoint);
    // Opening it shows at once whether it can be written.
    const AtomicFile checkpoint(*spec.checkpoint, "[[checkpoint]]");
    if (output_ && have_same_target(checkpoint, *output_))
      throw input_error("[[checkpoint]] and [[output]] name the same file");
  }
  reporter().log(report::data_summary(*feed().catalog()));
  evaluator_ = open_.make_evaluator(
      device_, plan.options.spec.likelihood,
      {.cache = spec.cache != 0, .cards = static_cast<int>(spec.cards.value_or(1))});
}

// Features that lie on a card already are fitted there.
trainer::DeviceChoice Training::choose_device(trainer::DeviceChoice::WorkloadOf workload_of) const {
  using trainer::Device;
  if (!computes_here()) return trainer::DeviceChoice(Device::cpu);
  if (on_card_) {
    return trainer::DeviceChoice(plan_.device == Device::automatic ? Device::cuda : plan_.device,
                                 {}, on_card_->card);
  }
  return trainer::DeviceChoice(plan_.device,
                               [workload_of = std::move(workload_of),
                                cards = plan_.spec.cards](const data::Manifest& manifest) {
                                 trainer::Workload work = workload_of(manifest);
                                 work.cards = static_cast<double>(cards.value_or(1));
                                 return work;
                               });
}

void Training::protect_inputs_from(const std::string& path) const {
  const FitSpec& spec = plan_.spec;
  if (spec.mask) protect_input(*spec.mask, path);
  for (const Texts* inputs : {&spec.validation, &spec.validation_labels}) {
    for (const std::string& input : *inputs) protect_input(input, path);
  }
  open_.protect_inputs_from(path);
}

void Training::complete(trainer::FitOptions& options) {
  options.threads = open_.threads();
  options.make_host_evaluator = [](int64_t threads) {
    return trainer::make_cpu_evaluator(threads);
  };
  options.producer_device = producer_device();
  if (on_card_) {
    options.hold_in_place = [this](const trainer::Passes::Visitor& check) {
      hold_in_place(*on_card_, *memory_, feed(), *evaluator_, check);
    };
  }
  if (const Text& mask = plan_.spec.mask)
    options.allowed = read_mask(*mask, open_.root(), feed().catalog()->manifest());
}

void Training::write_output(const std::function<std::string()>& content) {
  open_.check_mapped_files();
  if (!output_) return;
  output_->write(content());
  output_->commit();
}

FitResult Training::fit(const trainer::FitOptions& options, std::optional<trainer::Search> search) {
  for (const std::string& line : report::warnings_before_fit(options, feed().catalog()->manifest()))
    reporter().warn(line);
  trainer::FitResult result = trainer::fit(feed(), *evaluator_, options, reporter());
  result.model.search = std::move(search);
  reporter().throw_if_stopped();
  write_output([&] { return trainer::to_json(result.model); });
  if (std::error_code absent; options.checkpoint && result.model.is_done() &&
                              std::filesystem::is_regular_file(options.checkpoint->path, absent)) {
    std::filesystem::remove(options.checkpoint->path, absent);
  }

  reporter().clear_status();
  open_.warn_of_absent_chunks();
  for (const std::string& line :
       report::warnings_after_fit(result, options, feed().catalog()->manifest()))
    reporter().warn(line);
  Report report{
      reporter().spelled(report::fit_summary(result)),
      report::json_report(result, computes_here() ? evaluator_->description() : producer_device())};
  std::string failure = result.model.is_done() ? "" : reporter().spelled(result.failure);
  return {Model(std::move(result.model)), std::move(failure), std::move(report)};
}

FitResult Session::fit(const FitSpec& spec) const {
  return with_public_errors(options_.spelling, [&] {
    const FitPlan plan = plan_fit(spec);
    protect_search(spec.output.value_or(""));
    Training training(*this, plan, [&](const data::Manifest& manifest) {
      return workload_of_fit(plan.options, manifest, threads_of(spec));
    });
    trainer::FitOptions options = plan.options;
    if (spec.checkpoint) options.checkpoint = checkpoint_options(plan);
    training.complete(options);
    return training.fit(options);
  });
}

}  // namespace glmfeed::api
