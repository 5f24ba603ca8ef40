// The flags that every command with DATA has: what to read, and how to feed it.
#pragma once

#include "cli/options.hpp"
#include "cli/spike_flags.hpp"

namespace glmfeed::cli {

constexpr int64_t max_threads = 1024;

// A fitted model settles these.
void add_column_flags(Flags flags, data::Dataset& dataset);
void add_data_flags(const Flags& command, data::Dataset& dataset);
void add_watching_flags(Flags flags, std::optional<std::string>& metrics, LogFormat& format);
void add_session_flags(const Flags& command, SessionOptions& session);

// Each command's flags, and the checks that need several of them.
template <class Result>
class DataFlags {
 protected:
  void add_data_and_spikes(const Flags& flags) {
    add_data_flags(flags, command_.session.dataset);
    add_column_flags(flags.group("Data"), command_.session.dataset);
    spikes_.add_file_flags(flags.group("Spikes"));
    spikes_.add_design_flags(flags.group("Spikes"));
  }
  Result& with_spikes() {
    command_.session.dataset.spikes = spikes_.resolve_for(command_.session.dataset);
    return command_;
  }

  Result command_;
  SpikeFlags spikes_;
};

}  // namespace glmfeed::cli
