// The flags that describe a recording, and the checks that need several of them.
#pragma once

#include "cli/flags.hpp"
#include "data/manifest.hpp"

namespace glmfeed::cli {

class SpikeFlags {
 public:
  // Those that say where a recording's parts are.
  void add_file_flags(Flags flags);
  // Those that say how it becomes rows.
  void add_design_flags(Flags flags);

  // Nothing without --spikes. Only arrays of counts need no history.
  [[nodiscard]] std::optional<data::SpikeOptions> resolve_for(const data::Dataset& dataset) const;
  // For a fitted model, which settles the design. Throws at a flag that contradicts it.
  [[nodiscard]] std::optional<data::SpikeOptions> resolve(
      const std::optional<data::SpikeOptions>& fitted) const;

 private:
  [[nodiscard]] std::optional<std::string_view> any_given() const;
  [[nodiscard]] data::Nanoseconds bin() const;

  bool is_on_ = false;
  data::SpikeOptions options_;
  std::optional<Seconds> bin_;
  std::optional<Seconds> history_;
  std::optional<Seconds> covariate_history_;
  std::optional<std::string> basis_;
  std::optional<data::Resampling> resampling_;
  std::vector<std::string> covariate_bases_;
};

}  // namespace glmfeed::cli
