#include "cli/grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/random_bits.hpp"
#include "base/units.hpp"

namespace glmfeed::cli {
namespace {

enum class ValueKind { real, count, duration, word };

struct AxisKind {
  std::string_view name;
  ValueKind values;
};

// The first varies fastest.
constexpr std::array<AxisKind, 15> axis_kinds{{{"alpha", ValueKind::real},
                                               {"l1-ratio", ValueKind::real},
                                               {"power", ValueKind::real},
                                               {"theta", ValueKind::real},
                                               {"step", ValueKind::real},
                                               {"momentum", ValueKind::real},
                                               {"shift", ValueKind::real},
                                               {"schedule", ValueKind::word},
                                               {"top-k", ValueKind::count},
                                               {"random-k", ValueKind::count},
                                               {"staleness", ValueKind::count},
                                               {"max-passes", ValueKind::count},
                                               {"minibatch", ValueKind::count},
                                               {"basis", ValueKind::word},
                                               {"history", ValueKind::duration}}};

constexpr int64_t usual_path_length = 20;
constexpr int64_t usual_range_length = 10;

std::vector<std::string> split_at(const std::string& text, char mark) {
  std::vector<std::string> parts(1);
  for (const char character : text) {
    if (character == mark) parts.emplace_back();
    if (character != mark && character != ' ') parts.back() += character;
  }
  return parts;
}

std::string axis_name(const std::string& text) {
  std::string name = text.substr(0, text.find('='));
  std::ranges::replace(name, '_', '-');
  return name;
}

class Axis {
 public:
  explicit Axis(const std::string& text) : text_(text) {
    const auto* kind = std::ranges::find(axis_kinds, axis_name(text), &AxisKind::name);
    if (text.find('=') == std::string::npos) refuse("write NAME=V1,V2 or NAME=LOW..HIGH[:log][:N]");
    if (kind == axis_kinds.end()) {
      refuse(fmt::format("the name must be one of {}", fmt::join(axis_names(), ", ")));
    }
    kind_ = kind;
    const std::string values = text.substr(text.find('=') + 1);
    is_path_ = kind->name == "alpha" && values.starts_with("auto");
    if (is_path_ || values.find("..") != std::string::npos) {
      read_range(split_at(values, ':'));
      return;
    }
    for (const std::string& value : split_at(values, ',')) {
      static_cast<void>(value_of(value));
      listed_.push_back(value);
    }
    length_ = std::ssize(listed_);
  }

  [[nodiscard]] const AxisKind* kind() const { return kind_; }
  [[nodiscard]] int64_t length() const { return length_; }

  void set_to_point(int64_t i, Setting& setting) const {
    const auto last = static_cast<double>(std::max<int64_t>(1, length_ - 1));
    listed_.empty() ? set_in_range(static_cast<double>(i) / last, setting)
                    : set(listed_[i], setting);
  }

  // A range with a number of points is a list of those.
  void draw(double uniform, Setting& setting) const {
    listed_.empty() && !has_length_
        ? set_in_range(uniform, setting)
        : set_to_point(static_cast<int64_t>(uniform * static_cast<double>(length_)), setting);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    throw input_error("--grid {}: {}", text_, why);
  }

  [[nodiscard]] decltype(trainer::Parameter::value) value_of(const std::string& value) const {
    if (value.empty()) refuse("a value is missing");
    if (kind_->values == ValueKind::word) return value;
    const bool is_time = kind_->values == ValueKind::duration;
    if (const auto number = is_time ? parse_duration(value) : parse_real(value)) return *number;
    refuse(fmt::format("\"{}\" is not a {}", value, is_time ? "duration such as 20ms" : "number"));
  }

  void read_range(const std::vector<std::string>& parts) {
    if (kind_->values > ValueKind::count) refuse("this takes a list of values, not a range");
    length_ = is_path_ ? usual_path_length : usual_range_length;
    for (const std::string& part : std::span(parts).subspan(1)) {
      is_logarithmic_ = is_logarithmic_ || part == "log";
      if (part == "log") continue;
      length_ = parse_count(part).value_or(0);
      has_length_ = true;
      if (length_ < 2 || length_ > trainer::max_trials) {
        refuse(fmt::format("after a colon comes log, or 2 to {} points", trainer::max_trials));
      }
    }
    if (is_path_ && parts[0] != "auto") refuse("write alpha=auto or alpha=auto:N");
    if (is_path_) return;
    const size_t dots = parts[0].find("..");
    if (dots == std::string::npos) refuse("write a range as LOW..HIGH[:log][:N]");
    low_ = std::get<double>(value_of(parts[0].substr(0, dots)));
    high_ = std::get<double>(value_of(parts[0].substr(dots + 2)));
    if (is_logarithmic_ && !(low_ > 0 && high_ > 0)) refuse("a logarithmic range must be above 0");
  }

  void set_in_range(double place, Setting& setting) const {
    if (is_path_) {
      setting.path_place = place;
      setting.flags.emplace_back("--alpha=1");  // Any that is above 0 is as valid.
      return;
    }
    const double value = is_logarithmic_ ? std::pow(low_, 1 - place) * std::pow(high_, place)
                                         : low_ * (1 - place) + high_ * place;
    set(kind_->values == ValueKind::count ? fmt::format("{:.0f}", value)
                                          : fmt::format("{:.12g}", value),
        setting);
  }

  void set(const std::string& value, Setting& setting) const {
    setting.flags.push_back(fmt::format("--{}={}", kind_->name, value));
    std::string name(kind_->name);
    std::ranges::replace(name, '-', '_');
    setting.parameters.push_back({name, value_of(value)});
  }

  std::string text_;
  const AxisKind* kind_ = nullptr;
  std::vector<std::string> listed_;
  int64_t length_ = 0;
  bool has_length_ = false;
  bool is_path_ = false;
  bool is_logarithmic_ = false;
  double low_ = 0;
  double high_ = 0;
};

}  // namespace

std::vector<std::string_view> axis_names() {
  std::vector<std::string_view> names(axis_kinds.size());
  std::ranges::transform(axis_kinds, names.begin(), &AxisKind::name);
  return names;
}

bool has_axis(const std::vector<std::string>& grid, std::string_view name) {
  return std::ranges::count(grid, name, axis_name) > 0;
}

std::vector<Setting> make_settings(const std::vector<std::string>& grid,
                                   std::optional<int64_t> draws, uint64_t seed) {
  std::vector<Axis> axes(grid.begin(), grid.end());
  std::ranges::sort(axes, {}, &Axis::kind);
  if (const auto twin = std::ranges::adjacent_find(axes, {}, &Axis::kind); twin != axes.end()) {
    throw input_error("--grid names {} twice; list all its values in one", twin->kind()->name);
  }
  int64_t points = 1;
  for (const Axis& axis : axes) {
    if ((points *= draws ? 1 : axis.length()) <= trainer::max_trials) continue;
    throw input_error("--grid: there are over {} settings; draw some with --trials N",
                      trainer::max_trials);
  }
  // Lists may have fewer settings than are to be drawn.
  const int64_t attempts = draws ? 30 * *draws : points;
  std::vector<Setting> settings;
  std::set<std::pair<std::vector<std::string>, std::optional<double>>> seen;
  for (int64_t i = 0; i < attempts && std::ssize(settings) < draws.value_or(points); ++i) {
    Setting setting;
    int64_t rest = i;
    for (const Axis& axis : axes) {
      draws ? axis.draw(random_uniform(random_bits(seed, axis.kind() - axis_kinds.data()), i),
                        setting)
            : axis.set_to_point(rest % axis.length(), setting);
      rest /= axis.length();
    }
    if (seen.emplace(setting.flags, setting.path_place).second)
      settings.push_back(std::move(setting));
  }
  return settings;
}

}  // namespace glmfeed::cli
