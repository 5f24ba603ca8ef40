#include "cli/stochastic_flags.hpp"

namespace glmfeed::cli {
namespace {

// Each version on its way takes the memory of the weights and of their sums.
constexpr int64_t max_staleness = 256;

bool is_above_zero(double value) { return value > 0; }

}  // namespace

void StochasticFlags::add_to(Flags flags) {
  trainer::StochasticOptions& options = command_.fit.stochastic;
  all_ = {
      flags.real("--step", "S", options.step,
                 "The first step, on the columns' own scale (default: from the data)", "above 0",
                 is_above_zero),
      flags.real("--momentum", "B", options.momentum, "(default: 0 or 0.9, from the data)",
                 "from 0 to below 1", [](double share) { return share >= 0 && share < 1; }),
      flags.count("--minibatch", options.minibatch, 1, max_count,
                  "Rows in an update (default: from the data's shape)"),
      flags.choice<trainer::Decay>("--schedule", options.decay,
                                   "How steps shrink (default sqrt, or constant for svrg)"),
      flags.real("--shift", "T", options.shift, "The schedule's shift, in updates", "above 0",
                 is_above_zero),
      flags.flag("--no-average", options.averages, "Keep the last weights, not their average",
                 false),
      flags.count("--top-k", top_k_, 1, max_count,
                  "Use only the N largest entries of each step or returned gradient"),
      flags.count("--random-k", random_k_, 1, max_count, "The same with N random ones"),
      flags.flag("--no-memory", has_memory_, "Drop the other entries instead of keeping them",
                 false),
      flags.count("--staleness", options.staleness, 0, max_staleness,
                  "Let producers work on weights that are N updates old (default 0)"),
      flags.real("--target-loss", "L", options.target_loss, "Stop once the objective is this low",
                 "from 0", [](double loss) { return loss >= 0; }),
      flags.list("--validation", "DATA", validation_.paths, "Rows to score after each pass"),
      flags.list("--validation-labels", "ARRAY", validation_.labels, "Their target, for arrays"),
      flags.text("--validation-intervals", "FILE", intervals_,
                 "For spikes: their intervals, by default of the same recording"),
      flags.count("--patience", options.patience, 1, max_count,
                  "Stop after N passes with no better validation loss, and keep the best")};
}

void StochasticFlags::resolve_steps() const {
  const trainer::StochasticOptions& options = command_.fit.stochastic;
  if (options.step && options.decay == trainer::Decay::paper) {
    throw input_error("--schedule paper sets its own steps, so give --shift instead of --step");
  }
  const trainer::Decay usual = trainer::usual_decay(command_.fit.method);
  if (options.shift && options.decay.value_or(usual) == trainer::Decay::constant) {
    throw input_error("--shift needs --schedule sqrt or paper");
  }
  if (options.staleness > 0 && command_.session.feed.compute != trainer::Placement::producer) {
    throw input_error("--staleness needs --compute producer");
  }
}

void StochasticFlags::resolve_sparsity() {
  if (top_k_ && random_k_) throw input_error("--top-k excludes --random-k");
  if (!top_k_ && !random_k_) {
    if (!has_memory_) throw input_error("--no-memory needs --top-k or --random-k");
    return;
  }
  if (command_.fit.method != trainer::Method::hogwild &&
      command_.session.feed.compute != trainer::Placement::producer) {
    throw input_error("--{}-k saves nothing here; it needs --solver hogwild or --compute producer",
                      top_k_ ? "top" : "random");
  }
  command_.fit.stochastic.sparsity = {top_k_.value_or(random_k_.value_or(0)), !top_k_, has_memory_};
}

void StochasticFlags::resolve_validation() {
  if (!intervals_.empty()) {
    if (!command_.session.dataset.spikes)
      throw input_error("--validation-intervals needs --spikes");
    validation_.spikes.emplace().intervals = intervals_;
  }
  if (!validation_.paths.empty() || validation_.spikes) {
    command_.fit.validation = validation_;
  } else if (command_.fit.stochastic.patience || !validation_.labels.empty()) {
    throw input_error("{} needs --validation",
                      validation_.labels.empty() ? "--patience" : "--validation-labels");
  }
}

void StochasticFlags::resolve_hogwild() {
  const trainer::StochasticOptions& options = command_.fit.stochastic;
  const std::array<std::pair<std::string_view, bool>, 4> flags{
      {{"--compute producer", command_.session.feed.compute == trainer::Placement::producer},
       {"--device other than cpu", command_.device > trainer::Device::cpu},
       {"--minibatch", options.minibatch.value_or(1) != 1},
       {"--momentum", options.momentum.value_or(0) != 0}}};
  for (const auto& [flag, is_given] : flags) {
    if (!is_given) continue;
    throw input_error(
        "--solver hogwild has threads of one process step row by row, and takes no {}; use "
        "--solver sgd",
        flag);
  }
  command_.device = trainer::Device::cpu;
  command_.fit.stochastic.may_rest_threads = command_.session.threads == 0;
  command_.fit.stochastic.minibatch.reset();
}

void StochasticFlags::resolve() {
  const trainer::FitOptions& fit = command_.fit;
  if (!trainer::is_stochastic(fit.method)) {
    const auto given = std::ranges::find_if(all_, &Flag::is_given);
    if (given == all_.end()) return;
    throw input_error("{} needs --solver sgd, svrg or hogwild", given->name());
  }
  if (fit.std_errors) {
    throw input_error("--std-errors need the exact optimum, so use --solver auto instead of {}",
                      name_of(fit.method));
  }
  if (fit.estimates_theta) {
    throw input_error("--solver {} cannot estimate theta; give --theta, or use --solver auto",
                      name_of(fit.method));
  }
  if (fit.method == trainer::Method::hogwild) resolve_hogwild();
  resolve_steps();
  resolve_sparsity();
  resolve_validation();
}

}  // namespace glmfeed::cli
