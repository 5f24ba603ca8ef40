#include "trainer/fit/stop_message.hpp"

#include "trainer/fit/separated_rows.hpp"

namespace glmfeed::trainer {
namespace {

std::string explain_divergence(const SgdTrace& sgd_trace, const StochasticOptions& options) {
  std::string advice = "use [[solver=auto]]";
  if (options.step) {
    advice = fmt::format("try [[step={:.1g}]], or leave it out to have steps chosen from the data",
                         std::min(sgd_trace.step / 4, sgd_trace.safe_step));
  } else if (options.decay == Decay::paper) {
    advice = "raise [[shift]] or [[alpha]], or leave out [[schedule=paper]]";
  } else if (options.staleness > 0 || options.momentum || options.sparsity) {
    advice = "lower [[staleness]] or [[momentum]], keep more entries, or " + advice;
  }
  return "the steps diverged; " + advice;
}

std::string advice_on_separation(const Problem& problem, const FitOptions& options) {
  std::string advice = problem.spec.is_penalized() ? "[[alpha]] does not apply to these"
                                                   : "set [[alpha]], for example to 1e-6";
  if (!options.drops_separated && has_runaway_rows(problem.spec.likelihood) &&
      problem.classes.empty() && problem.outputs.size() == 1 &&
      problem.design.history() == nullptr && !problem.design.absorbs())
    advice += ", or fit the other rows with [[drop_separated]]";
  if (problem.has_smooths())
    advice += "; no penalty holds a smooth's straight line, so use bs in the place of such an s";
  return advice;
}

// Such as `unit "7": `. The only output of a table needs no name.
std::string output_prefix(const Problem& problem, int64_t output,
                          std::span<const std::string> names) {
  const bool is_unit = problem.design.history() != nullptr;
  if (problem.outputs.size() == 1 && !is_unit) return "";
  const int64_t target = problem.outputs[output].target;
  if (names.empty()) return fmt::format("output {}: ", target);
  return fmt::format("{}\"{}\": ", is_unit ? "unit " : "", names[target]);
}

}  // namespace

std::string explain_stop(const Problem& problem, const Solution& solution,
                         const FitOptions& options, double gap,
                         std::span<const std::string> names) {
  if (solution.is_done()) return "";
  if (solution.sgd_trace) return explain_divergence(*solution.sgd_trace, options.stochastic);
  const Likelihood likelihood = solution.likelihood;
  const std::string output = output_prefix(problem, solution.stopped_output, names);
  if (solution.stop == Stop::max_passes) {
    return fmt::format(
        "{}no optimum was reached within [[max_passes={}]]; the relative gap is estimated at "
        "{:.2g}",
        output, options.max_passes, gap);
  }
  if (solution.stop != Stop::stalled) {
    const std::vector<std::string>& features = solution.separating;
    const std::string named =
        some_of(std::ssize(features), 5, [&](int64_t i) { return '"' + features[i] + '"'; });
    return fmt::format(
        "{}there is no optimum, because the features separate some rows perfectly and their "
        "coefficients grow without end{}{}; {}",
        output, named.empty() ? "" : ": ", named, advice_on_separation(problem, options));
  }
  if (solution.lacks_bound) {
    return fmt::format(
        "{}the steps have levelled off, but the features are so nearly dependent that no bound on "
        "the gap to the optimum was found; raise [[alpha]]",
        output);
  }
  if (has_edge(likelihood)) {
    return fmt::format(
        "{}there is no optimum within the range of the {} family, since [[link={}]] takes "
        "some rows' means to its edge; use [[link={}]]",
        output, name_of(likelihood.family), name_of(likelihood.link),
        name_of(default_link(likelihood.family)));
  }
  return fmt::format(
      "{}rounding allows no further progress at a relative gap of about {:.2g}; "
      "raise [[tol]] or [[alpha]]",
      output, gap);
}

}  // namespace glmfeed::trainer
