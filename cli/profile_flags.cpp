#include "cli/profile_flags.hpp"

#include <algorithm>

#include "base/machine.hpp"

namespace glmfeed::cli {

ProfileFlags::ProfileFlags(const Flags& command) {
  add_data_and_spikes(command);
  trainer::ProfileOptions& profile = command_.profile;
  Flags flags = command.group("Profile");
  const Flag passes =
      flags.count("--passes", profile.passes, 1, max_count, "Passes over the data (default 1)");
  flags.duration("--seconds", profile.seconds,
                 "Go on for this long instead; in a sweep, for each setting");
  flags.duration("--step-time", profile.step_time,
                 "Hold each batch this long, as a training step would");
  flags.duration("--delay", command_.session.delay, "Slow each batch of the local --producers");
  Flags sweep = command.group("Sweep");
  sweep.flag("--sweep", is_sweep_, "Try many settings, and recommend one").excludes(passes);
  add_axis(sweep, "--sweep-producers", "N,...", grid_.producers, parse_count, max_threads);
  add_axis(sweep, "--sweep-batch-bytes", "SIZE,...", grid_.batch_bytes, parse_size, max_count);
  add_axis(sweep, "--sweep-batch-rows", "N,...", grid_.batch_rows, parse_count, max_count);
  add_axis(sweep, "--sweep-prefetch", "N,...", grid_.prefetch, parse_count, wire::max_prefetch);
  add_session_flags(command, command_.session);
  command_.session.dataset.batch_bytes = 0;  // To tell whether it is given.
  command.group("Output").text("-o,--output", "RESULT.json", command_.output,
                               "Also save the JSON, which report can draw");
}

ProfileCommand ProfileFlags::resolve() {
  SessionOptions& session = with_spikes().session;
  if (is_sweep_) resolve_sweep(session);
  if (session.dataset.batch_bytes == 0) session.dataset.batch_bytes = data::Dataset().batch_bytes;
  if (session.delay > 0 && session.producers == 0) {
    throw input_error("--delay needs --producers; with --listen, give it to glmfeed produce");
  }
  return command_;
}

void ProfileFlags::add_axis(Flags flags, const std::string& name, const std::string& type,
                            std::vector<int64_t>& values,
                            std::optional<int64_t> (*parse)(std::string_view), int64_t most) {
  const auto take = [=, this, &values](const std::string& given) {
    const std::optional<int64_t> value = parse(given);
    if (!value || *value < 1 || *value > most)
      throw input_error("{}: {} is not in its range", name, given);
    values.push_back(*value);
    is_sweep_ = true;
  };
  flags.each(name, type, "Try these, instead of the default ones", take).comma_separated();
}

// A flag that has one value fixes its axis, except --producers, which is the most to try.
void ProfileFlags::resolve_sweep(SessionOptions& session) {
  const auto fix = [](std::vector<int64_t>& axis, int64_t value) {
    if (axis.empty() && value > 0) axis = {value};
  };
  if (!grid_.batch_rows.empty() && !grid_.batch_bytes.empty()) {
    throw input_error("--sweep-batch-rows excludes --sweep-batch-bytes");
  }
  if (grid_.batch_bytes.empty()) fix(grid_.batch_rows, session.dataset.batch_rows);
  fix(grid_.batch_bytes, session.dataset.batch_bytes);
  fix(grid_.prefetch, std::exchange(session.feed.prefetch, 0));
  const int64_t most = grid_.producers.empty() ? 0 : std::ranges::max(grid_.producers);
  if (session.listen) {
    session.feed.min_producers = std::max(session.feed.min_producers, most);
  } else {
    if (most > 0 || session.producers == 0)
      session.producers = most > 0 ? most : std::max<int64_t>(4, usable_cores());
    if (session.threads == 0) session.threads = session.producers;  // One each.
  }
  command_.sweep = grid_;
}

}  // namespace glmfeed::cli
