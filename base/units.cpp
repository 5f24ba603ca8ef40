#include "base/units.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace glmfeed {
namespace {

using UnitFactors = std::map<std::string_view, double>;

std::optional<double> parse_with_unit(std::string_view text, const UnitFactors& units) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || !std::isfinite(value)) return std::nullopt;
  const std::string name = lower_case(trim(text.substr(end - text.data())));
  if (name.empty()) return value;
  return units.contains(name) ? std::optional(value * units.at(name)) : std::nullopt;
}

bool is_count(double value) { return value >= 0 && value <= static_cast<double>(max_count); }

}  // namespace

std::optional<int64_t> parse_size(std::string_view text) {
  const UnitFactors units{{"b", 1},    {"k", 0x1p10}, {"ki", 0x1p10}, {"kib", 0x1p10},
                          {"kb", 1e3}, {"m", 0x1p20}, {"mi", 0x1p20}, {"mib", 0x1p20},
                          {"mb", 1e6}, {"g", 0x1p30}, {"gi", 0x1p30}, {"gib", 0x1p30},
                          {"gb", 1e9}, {"t", 0x1p40}, {"ti", 0x1p40}, {"tib", 0x1p40},
                          {"tb", 1e12}};
  const std::optional<double> bytes = parse_with_unit(text, units);
  if (!bytes || !is_count(*bytes)) return std::nullopt;
  return std::llround(*bytes);
}

std::optional<Seconds> parse_duration(std::string_view text) {
  const UnitFactors units{{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1},
                          {"m", 60},    {"min", 60},  {"h", 3600}};
  constexpr Seconds longest = 1e9;  // Well within what the clocks can count.
  const std::optional<double> time = parse_with_unit(text, units);
  return time && *time >= 0 && *time <= longest ? time : std::nullopt;
}

std::optional<int64_t> parse_count(std::string_view text) {
  const std::optional<double> count = parse_real(text);
  if (!count || !is_count(*count) || *count != std::floor(*count)) return std::nullopt;
  return static_cast<int64_t>(*count);
}

std::optional<double> parse_real(std::string_view text) { return parse_with_unit(text, {}); }

std::string format_size(int64_t bytes) {
  constexpr std::array names{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= (unit == 0 ? 1024 : 1000); value /= 1024) ++unit;
  return fmt::format("{:.{}f} {}", value, unit == 0 || value >= 100 ? 0 : 1, names.at(unit));
}

std::string format_duration(Seconds time) {
  if (time < 1e-3) return fmt::format("{:.0f} us", std::max(0.0, time) * 1e6);
  if (time < 0.1) return fmt::format("{:.{}f} ms", time * 1e3, time < 0.01 ? 1 : 0);
  if (time < 100) return fmt::format("{:.{}f} s", time, time < 10 ? 2 : 1);
  if (time < 6000) return fmt::format("{:.1f} min", time / 60);
  return fmt::format("{:.1f} h", time / 3600);
}

std::string format_count(int64_t count) {
  std::string text = std::to_string(count);
  const int64_t first_digit = count < 0 ? 1 : 0;
  for (int64_t at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string format_rate(double per_second) {
  constexpr std::array names{"", "k", "M", "G"};
  size_t unit = 0;
  for (; per_second >= 999.5 && unit + 1 < names.size(); per_second /= 1000) ++unit;
  return fmt::format("{:.3g}{}", per_second, names.at(unit));
}

std::string counted(int64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  return fmt::format("{} {}{}", format_count(count), plural.empty() ? singular : plural,
                     plural.empty() ? "s" : "");
}

}  // namespace glmfeed
