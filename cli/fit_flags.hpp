// All the flags of a fit.
#pragma once

#include "cli/data_flags.hpp"
#include "cli/model_flags.hpp"

namespace glmfeed::cli {

class FitFlags : DataFlags<FitCommand> {
 public:
  explicit FitFlags(const Flags& flags) : flags_(flags) {
    command_.session.dataset.missing = data::Missing::drop;
    add_data_and_spikes(flags);
    flags.group("Data").parsed("--missing", "NAME", command_.session.dataset.missing,
                               "A row with a missing value: drop (default) or error",
                               "drop or error", [](const std::string& given) {
                                 return given == "keep" ? std::nullopt
                                                        : from_name<data::Missing>(given);
                               });
    flags.group("Spikes").text("--mask", "FILE", command_.mask,
                               "The allowed couplings: a CSV of source,target, or an npy matrix");
    model_.add_to(flags);
    add_session_flags(flags, command_.session);
    flags.group("Feed").size(
        "--cache", command_.session.feed.cache_bytes, 0,
        "Keep batches for later passes (default: half of the memory; 0: none)");
    flags.group("Output")
        .text("-o,--output", "MODEL.json", command_.output, "The model file")
        .required();
    flags.group("Output").text("--checkpoint", "FILE", command_.checkpoint,
                               "Keep progress here, and resume from it");
  }

  data::Dataset& dataset() { return command_.session.dataset; }

  [[nodiscard]] uint64_t seed() const { return command_.fit.seed; }
  [[nodiscard]] bool has_lasso() const { return model_.has_lasso(); }

  // The given flags that bear on the result.
  [[nodiscard]] std::vector<std::string> settings() const {
    return flags_.given(
        {"Data", "CSV files", "Spikes", "Model", "Solver", "Stochastic solvers", "Search"});
  }

  FitCommand resolve() {
    data::Dataset& dataset = with_spikes().session.dataset;
    if (command_.mask && !dataset.spikes) throw input_error("--mask needs --spikes");
    model_.resolve();
    command_.session.feed.resumes = command_.checkpoint.has_value();
    return command_;
  }

 private:
  Flags flags_;
  ModelFlags model_{command_};
};

}  // namespace glmfeed::cli
