// Finds the time to fit: the part of the wanted intervals in which all chosen units were observed.
#include "producer/formats/spikes/unit_choice.hpp"

#include <algorithm>

namespace glmfeed::producer {
namespace {

using ChosenUnits = std::vector<const SpikeList::Unit*>;

// The span of the spikes, extended to the ends of the observed time where those are finite.
Interval recorded_span(const SpikeList& list, const ChosenUnits& units) {
  Interval span{list.spikes.front().time, list.spikes.back().time};
  for (const SpikeList::Unit* unit : units) {
    for (const Interval& gap : unit->gaps) {
      const bool is_first = gap.start == all_time.start;
      const bool is_last = gap.end == all_time.end;
      if (is_first && !is_last) span.start = std::min(span.start, gap.end);
      if (is_last && !is_first) span.end = std::max(span.end, gap.start);
    }
  }
  return span;
}

// Names the units that were unobserved for much of `valid`, the worst first. Empty if none was.
std::string least_observed(const ChosenUnits& units, const Intervals& valid) {
  std::vector<data::Nanoseconds> sums{0};  // The length of the intervals before each.
  for (const Interval& own : valid) sums.push_back(sums.back() + (own.end - own.start));
  const auto valid_before = [&](data::Nanoseconds time) {
    const auto next = std::ranges::upper_bound(valid, time, {}, &Interval::end);
    const bool is_inside = next != valid.end() && next->start < time;
    return sums[next - valid.begin()] + (is_inside ? time - next->start : 0);
  };
  std::vector<std::pair<data::Nanoseconds, std::string>> losses;
  data::Nanoseconds worst = 1;
  for (const SpikeList::Unit* unit : units) {
    data::Nanoseconds lost = 0;
    for (const Interval& gap : unit->gaps) lost += valid_before(gap.end) - valid_before(gap.start);
    losses.emplace_back(lost, unit->id);
    worst = std::max(worst, lost);
  }
  std::erase_if(losses, [&](const auto& loss) { return loss.first <= worst / 10; });
  std::ranges::stable_sort(losses, {}, [](const auto& loss) { return -loss.first; });
  return some_of(std::ssize(losses), 10, [&](int64_t i) {
    return fmt::format("unit {} for {:g} s", losses[i].second,
                       data::seconds_of(sums.back() - losses[i].first));
  });
}

// The `valid` time in which any of the units was observed.
Intervals observed_by_any(const ChosenUnits& units, const Intervals& valid) {
  Intervals any;
  for (const SpikeList::Unit* unit : units) {
    const Intervals own = without({all_time}, unit->gaps);
    any.insert(any.end(), own.begin(), own.end());
  }
  return without(valid, gaps_between(std::move(any)));
}

}  // namespace

Intervals observed_time(SpikeList& list, const UnitChoice& choice, const Intervals& wanted,
                        data::Nanoseconds bin, int64_t lead_bins) {
  ChosenUnits units;
  Intervals gaps;
  for (int32_t unit = 0; unit < std::ssize(list.units); ++unit) {
    if (!choice.has(unit)) continue;
    units.push_back(&list.units[unit]);
    gaps.insert(gaps.end(), units.back()->gaps.begin(), units.back()->gaps.end());
  }
  Intervals whole = wanted.empty() ? Intervals{recorded_span(list, units)} : wanted;
  const auto has_rows = [&](const Interval& interval) { return interval.bins(bin) > lead_bins; };
  if ((gaps.empty() && list.gaps.empty()) || std::ranges::none_of(whole, has_rows)) return whole;

  const Intervals valid = without(whole, list.gaps);
  Intervals common = without(valid, std::move(gaps));
  const std::string& path = list.files[0].path;
  const std::string share =
      fmt::format("{:g} s of {}{:g} s", total_seconds(common),
                  wanted.empty() ? "" : "the intervals' ", total_seconds(whole));
  const auto cause = [&]() -> std::string {
    const std::string named = least_observed(units, observed_by_any(units, valid));
    if (named.empty()) return "see its obs_intervals and invalid_times, or its time_support";
    return fmt::format("leave out the least observed with [[units]], or choose [[intervals]]: {}",
                       named);
  };
  if (std::ranges::none_of(common, has_rows)) {
    throw input_error("{}: the chosen units were observed together for {}{}; {}", path, share,
                      common.empty() ? "" : ", and never for longer than the history", cause());
  }
  const auto is_little_of = [&](const Intervals& more) {
    return total_seconds(common) <= total_seconds(more) / 2;
  };
  if (is_little_of(valid) && is_little_of(observed_by_any(units, valid))) {
    list.warnings.push_back(fmt::format(
        "{}: the chosen units were observed together for only {}; {}", path, share, cause()));
  }
  list.notes.push_back(
      fmt::format("using the {} in which all chosen units were observed, in {} interval{}", share,
                  common.size(), common.size() == 1 ? "" : "s"));
  return common;
}

}  // namespace glmfeed::producer
