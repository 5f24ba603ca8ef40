#include "trainer/fit/stop_message.hpp"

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

}  // namespace

std::string output_prefix(std::span<const std::string> names, int64_t output, bool is_unit) {
  if (names.empty()) return fmt::format("output {}: ", output);
  return fmt::format("{}\"{}\": ", is_unit ? "unit " : "", names[output]);
}

std::string explain_stop(const std::string& output, const Solution& solution,
                         const FitOptions& options, double gap) {
  if (solution.is_done()) return "";
  if (solution.sgd_trace) return explain_divergence(*solution.sgd_trace, options.stochastic);
  const Likelihood likelihood = solution.likelihood;
  switch (solution.stop) {
    case Stop::max_passes:
      return fmt::format(
          "{}no optimum was reached within [[max_passes={}]]; the relative gap is "
          "about {:.2g}",
          output, options.max_passes, gap);
    case Stop::stalled:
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
    default:
      break;
  }
  return output +
         "there is no optimum, because the features separate some rows perfectly and "
         "their coefficients grow without end; set [[alpha]], for example to 1e-6";
}

}  // namespace glmfeed::trainer
