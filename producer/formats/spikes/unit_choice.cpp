#include "producer/formats/spikes/unit_choice.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/field_mentions.hpp"
#include "base/text.hpp"

namespace glmfeed::producer {
namespace {

using Units = std::vector<int32_t>;

std::string listed(const SpikeList& list, const Units& units) {
  return some_of(std::ssize(units), 20, [&](int64_t i) { return list.units[units[i]].id; });
}

// The part of a unit's id before its last colon. Empty if it has no colon.
std::string_view probe_of(std::string_view id) {
  const size_t colon = id.rfind(':');
  return id.substr(0, colon == std::string_view::npos ? 0 : colon);
}

// Splits PROBE:ID. The probe is empty unless the list has several.
std::pair<std::string_view, std::string_view> split_unit_id(const SpikeList& list,
                                                            std::string_view id) {
  const std::string_view probe = list.probes.size() > 1 ? probe_of(id) : "";
  return {probe, id.substr(probe.empty() ? 0 : probe.size() + 1)};
}

Units in_order_of_id(const SpikeList& list) {
  std::vector<double> values;
  for (const SpikeList::Unit& unit : list.units) {
    values.push_back(parse_number(split_unit_id(list, unit.id).second).value_or(NAN));
  }
  const auto is_text = [](double value) { return std::isnan(value); };
  if (std::ranges::any_of(values, is_text)) std::ranges::fill(values, 0);
  Units units(values.size());
  std::iota(units.begin(), units.end(), 0);
  std::ranges::sort(units, {}, [&](int32_t i) {
    const auto [probe, id] = split_unit_id(list, list.units[i].id);
    return std::tuple(probe, values[i], id);
  });
  return units;
}

// Whether a request selects a unit. A request is an id, or a range such as 10-19. With several
// probes, either follows "PROBE:", and a probe's name alone selects all its units.
bool selects(const SpikeList& list, std::string_view whole_request, std::string_view whole_id) {
  const auto [probe, id] = split_unit_id(list, whole_id);
  const auto [requested_probe, request] = split_unit_id(list, whole_request);
  if (!probe.empty() && whole_request == probe) return true;
  if (requested_probe != probe) return false;
  if (canonical_unit_id(request) == id) return true;
  const size_t dash = request.find('-', 1);
  if (dash == std::string_view::npos) return false;
  const auto first = parse_number(request.substr(0, dash));
  const auto last = parse_number(request.substr(dash + 1));
  const auto value = parse_number(id);
  return first && last && value && *first <= *value && *value <= *last;
}

Units pick(const SpikeList& list, const Units& among, const std::vector<std::string>& requests,
           std::string_view field) {
  std::set<int32_t> picked;
  for (const std::string& request : requests) {
    bool is_found = false;
    for (const int32_t unit : among) {
      if (!selects(list, trim(request), list.units[unit].id)) continue;
      picked.insert(unit);
      is_found = true;
    }
    if (is_found) continue;
    throw input_error("{}: {} has no such unit{}; it has {}",
                      with_value(field, printable(request, 40)), list.files[0].path,
                      among.size() < list.units.size() ? " of that [[quality]]" : "",
                      listed(list, among));
  }
  Units units = among;
  std::erase_if(units, [&](int32_t unit) { return !picked.contains(unit); });
  return units;
}

Units filter_by_quality(SpikeList& list, Units units, const std::vector<std::string>& requests) {
  std::set<std::string> wanted;
  for (const std::string& request : requests) wanted.insert(lower_case(trim(request)));
  if (wanted.contains("all")) return units;
  std::set<std::string> labels;
  Units noise;
  std::erase_if(units, [&](int32_t unit) {
    const std::string& label = list.units[unit].quality;
    if (!label.empty()) labels.insert(printable(label, 40));
    if (!wanted.empty()) return !wanted.contains(label);
    if (label == "noise") noise.push_back(unit);
    return label == "noise";
  });
  if (units.empty()) {
    throw input_error(
        "{}: no unit passes [[quality={}]]; {}", list.files[0].path,
        requests.empty() ? "(all but noise)" : fmt::format("{}", fmt::join(requests, ",")),
        labels.empty() ? "the units have no labels"
                       : fmt::format("the labels are {}", fmt::join(labels, ", ")));
  }
  for (const std::string& label : wanted) {
    if (labels.contains(label)) continue;
    list.warnings.push_back(fmt::format("[[quality]]: no unit is labelled {}", in_quotes(label)));
  }
  if (!noise.empty()) {
    list.warnings.push_back(
        fmt::format("units labelled noise are left out, unless [[quality=all]] is given: {}",
                    listed(list, noise)));
  }
  return units;
}

// Finds a fitted model's units, in its order. Any that the list lacks are added as silent.
Units find_model_units(SpikeList& list, const std::vector<std::string>& ids) {
  const auto known = static_cast<int32_t>(list.units.size());
  Units units;
  Units absent;
  for (const std::string& id : ids) {
    if (!list.probes.empty() && std::ranges::count(list.probes, probe_of(id)) == 0) {
      throw input_error(
          "{}: the model has the unit {}, but the data has {}; give the probes that were fitted, "
          "under the same names",
          list.files[0].path, in_quotes(id),
          list.probes.size() == 1 ? "one probe"
                                  : fmt::format("the probes {}", fmt::join(list.probes, ", ")));
    }
    units.push_back(list.unit(id));
    if (units.back() >= known) absent.push_back(units.back());
  }
  if (!absent.empty()) {
    list.warnings.push_back(fmt::format("{} lacks units of the model, which count as silent: {}",
                                        list.files[0].path, listed(list, absent)));
  }
  return units;
}

UnitColumns as_columns(const SpikeList& list, const Units& units) {
  UnitColumns columns{{}, Units(list.units.size(), -1)};
  for (const int32_t unit : units) {
    columns.of_unit[unit] = static_cast<int32_t>(columns.ids.size());
    columns.ids.push_back(list.units[unit].id);
  }
  return columns;
}

}  // namespace

UnitChoice choose_units(SpikeList& list, const data::Dataset& dataset,
                        const data::SpikeOptions& options) {
  if (dataset.for_model) {
    const Units sources = find_model_units(list, options.units);
    const Units targets = find_model_units(list, dataset.targets);
    return {as_columns(list, sources), as_columns(list, targets)};
  }
  const Units all = in_order_of_id(list);
  // Units that are asked for by id are wanted, whatever their label.
  const bool by_id = options.quality.empty() && !options.units.empty();
  const Units usable = by_id ? all : filter_by_quality(list, all, options.quality);
  const Units sources =
      options.units.empty() ? usable : pick(list, usable, options.units, "[[units]]");
  const Units targets =
      dataset.targets.empty() ? sources : pick(list, usable, dataset.targets, "[[target]]");
  return {as_columns(list, sources), as_columns(list, targets)};
}

}  // namespace glmfeed::producer
