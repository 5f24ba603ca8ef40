// Joins the spikes of several probes into one recording, whose units are named PROBE:ID.
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "producer/formats/spikes/spike_files.hpp"

namespace glmfeed::producer {
namespace {

Interval span_of_spikes(const SpikeList& list) {
  Interval span{all_time.end, all_time.start};
  for (const SpikeList::Spike& spike : list.spikes) {
    span = {std::min(span.start, spike.time), std::max(span.end, spike.time)};
  }
  return span;
}

// Without observation intervals, a probe counts as switched off at the start or end of the
// recording if all its units are silent there for too long to be chance.
void mark_time_switched_off(SpikeList& probe, const Interval& recording) {
  constexpr double least_share = 0.1;           // A share of the recording's length.
  constexpr double least_missing_spikes = 100;  // At the probe's mean rate.
  const auto has_gaps = [](const SpikeList::Unit& unit) { return !unit.gaps.empty(); };
  const Interval own = span_of_spikes(probe);
  if (own.start >= own.end || std::ranges::any_of(probe.units, has_gaps)) return;
  const double rate = static_cast<double>(probe.spikes.size()) / total_seconds({own});
  const double too_long =
      std::max(least_share * total_seconds({recording}), least_missing_spikes / rate);
  const Intervals gaps = gaps_between(
      {{data::seconds_of(own.start - recording.start) > too_long ? own.start : all_time.start,
        data::seconds_of(recording.end - own.end) > too_long ? own.end : all_time.end}});
  if (gaps.empty()) return;
  for (SpikeList::Unit& unit : probe.units) unit.gaps = gaps;
  probe.warnings.push_back(fmt::format(
      "probe {} has spikes only from {:g} to {:g} s, and counts as unobserved beyond; to fit that "
      "time as silence, give [[intervals]]",
      probe.probes[0], data::seconds_of(own.start), data::seconds_of(own.end)));
}

void append_probe(SpikeList probe, SpikeList& list) {
  const auto append = [](const auto& from, auto& to) {
    to.insert(to.end(), from.begin(), from.end());
  };
  const auto first = static_cast<int32_t>(list.units.size());
  for (SpikeList::Unit& unit : probe.units) {
    unit.id = fmt::format("{}:{}", probe.probes[0], unit.id);
    const int32_t position = list.unit(unit.id);
    list.units[position] = std::move(unit);
  }
  for (const SpikeList::Spike& spike : probe.spikes) {
    list.spikes.push_back({spike.time, first + spike.unit});
  }
  for (const data::FileEntry& file : probe.files) {
    if (std::ranges::count(list.files, file.path, &data::FileEntry::path) == 0)
      list.files.push_back(file);
  }
  append(probe.probes, list.probes);
  append(probe.gaps, list.gaps);
  append(probe.warnings, list.warnings);
}

}  // namespace

std::vector<std::string> distinct_names(const std::vector<std::string>& paths) {
  std::vector<std::string> names(paths.size());
  if (paths.size() < 2) return names;
  std::vector<std::vector<std::string>> parts;
  size_t longest = 0;
  for (const std::string& text : paths) {
    const std::filesystem::path path(text);
    parts.emplace_back(path.begin(), path.end());
    std::erase(parts.back(), "");
    longest = std::max(longest, parts.back().size());
  }
  const auto shares_ending = [&](const std::vector<std::string>& own) {
    return own.size() > 1 && own.back() == parts[0].back();
  };
  while (std::ranges::all_of(parts, shares_ending)) {
    for (std::vector<std::string>& own : parts) own.pop_back();
  }
  for (size_t count = 1; count <= longest; ++count) {
    std::ranges::transform(parts, names.begin(), [&](const std::vector<std::string>& own) {
      return fmt::format("{}", fmt::join(std::span(own).last(std::min(count, own.size())), "/"));
    });
    if (std::set(names.begin(), names.end()).size() == names.size()) break;
  }
  return names;
}

SpikeList join_probes(std::vector<SpikeList> probes, const data::SpikeOptions& options) {
  if (probes.size() == 1) return std::move(probes[0]);
  std::ranges::sort(probes, {}, &SpikeList::probes);
  const auto twin = std::ranges::adjacent_find(probes, {}, &SpikeList::probes);
  if (twin != probes.end()) {
    throw input_error("{}: two probes are named {}; give each once, under a name of its own",
                      twin->files[0].path, twin->probes[0]);
  }
  Interval recording{all_time.end, all_time.start};
  size_t spikes = 0;
  for (const SpikeList& probe : probes) {
    const Interval own = span_of_spikes(probe);
    recording = {std::min(recording.start, own.start), std::max(recording.end, own.end)};
    spikes += probe.spikes.size();
  }
  SpikeList list;
  list.spikes.reserve(spikes);
  for (SpikeList& probe : probes) {
    if (options.intervals.empty()) mark_time_switched_off(probe, recording);
    append_probe(std::move(probe), list);
  }
  list.notes.push_back(
      fmt::format("reading {} probes as one recording, on one clock: {}", probes.size(),
                  some_of(std::ssize(probes), 20, [&](int64_t i) { return list.probes[i]; })));
  return list;
}

}  // namespace glmfeed::producer
