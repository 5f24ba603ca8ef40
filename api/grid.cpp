#include "api/grid.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/bytes.hpp"
#include "base/field_mentions.hpp"
#include "base/random_bits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace glmfeed::api {
namespace {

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
  std::ranges::replace(name, '-', '_');
  return name;
}

class Axis {
 public:
  Axis(const std::string& text, const FieldList& fields)
      : text_(text), field_(find_field(fields, axis_name(text))) {
    if (text.find('=') == std::string::npos) refuse("write NAME=V1,V2 or NAME=LOW..HIGH[:log][:N]");
    if (field_ == nullptr || !field_->traits.axis) {
      refuse(fmt::format("the name must be one of {}", axis_names(fields)));
    }
    const std::string values = text.substr(text.find('=') + 1);
    is_path_ = field_->name == "alpha" && values.starts_with("auto");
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

  [[nodiscard]] std::string_view name() const { return field_->name; }
  [[nodiscard]] int rank() const { return field_->traits.axis.value(); }
  [[nodiscard]] int64_t length() const { return length_; }

  void set_to_point(int64_t i, Setting& setting) const {
    const auto last = static_cast<double>(std::max<int64_t>(1, length_ - 1));
    listed_.empty() ? set_in_range(static_cast<double>(i) / last, setting)
                    : set(listed_[i], setting);
  }

  // From a range that has a number of points, only those points are drawn.
  void draw(double uniform, Setting& setting) const {
    listed_.empty() && !has_length_
        ? set_in_range(uniform, setting)
        : set_to_point(static_cast<int64_t>(uniform * static_cast<double>(length_)), setting);
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    throw input_error("{}: {}", with_value("[[grid]]", text_), why);
  }

  [[nodiscard]] decltype(trainer::Parameter::value) value_of(const std::string& value) const {
    if (value.empty()) refuse("a value is missing");
    if (field_->syntax.kind == ValueKind::word) return value;
    const bool is_time = field_->syntax.kind == ValueKind::duration;
    if (const auto number = is_time ? parse_duration(value) : parse_real(value)) return *number;
    refuse(fmt::format("\"{}\" is not a {}", value, is_time ? "duration such as 20ms" : "number"));
  }

  void read_range(const std::vector<std::string>& parts) {
    if (field_->syntax.kind > ValueKind::count) refuse("this takes a list of values, not a range");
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
      setting.values.emplace_back("alpha", "1");  // For the checks, any alpha above 0 will do.
      return;
    }
    const double value = is_logarithmic_ ? std::pow(low_, 1 - place) * std::pow(high_, place)
                                         : low_ * (1 - place) + high_ * place;
    set(field_->syntax.kind == ValueKind::count ? fmt::format("{:.0f}", value)
                                                : fmt::format("{:.12g}", value),
        setting);
  }

  void set(const std::string& value, Setting& setting) const {
    setting.values.emplace_back(name(), value);
    setting.parameters.push_back({std::string(name()), value_of(value)});
  }

  std::string text_;
  const Field* field_;
  std::vector<std::string> listed_;
  int64_t length_ = 0;
  bool has_length_ = false;
  bool is_path_ = false;
  bool is_logarithmic_ = false;
  double low_ = 0;
  double high_ = 0;
};

}  // namespace

std::string axis_names(const FieldList& fields) {
  std::map<int, std::string> names;
  for (const Field& field : fields) {
    if (field.traits.axis) names[*field.traits.axis] = fmt::format("[[grid.{}]]", field.name);
  }
  return some_of(std::ssize(names), max_count, [&](int64_t rank) { return names.at(rank); });
}

std::string normalized_axis(const std::string& text) {
  std::string normal = axis_name(text) + '=';
  for (size_t start = text.find('=') + 1; start < text.size();) {
    const size_t end =
        std::min({text.find_first_of(",:", start), text.find("..", start), text.size()});
    const std::string_view word = trim(std::string_view(text).substr(start, end - start));
    const Real number = parse_real(word) ? parse_real(word) : parse_duration(word);
    normal += number ? fmt::format("{:.15g}", *number) : std::string(word);
    start = end + (text[end] == '.' ? 2 : 1);
    normal += text.substr(end, start - end);
  }
  return normal;
}

bool has_axis(const std::vector<std::string>& grid, std::string_view name) {
  return std::ranges::count(grid, name, axis_name) > 0;
}

std::vector<Setting> make_settings(const Texts& grid, const FieldList& fields, Count draws,
                                   uint64_t seed) {
  std::vector<Axis> axes;
  for (const std::string& text : grid) axes.emplace_back(text, fields);
  std::ranges::sort(axes, {}, &Axis::rank);
  if (const auto twin = std::ranges::adjacent_find(axes, {}, &Axis::rank); twin != axes.end()) {
    throw input_error("[[grid]] names [[grid.{}]] twice; list all its values in one", twin->name());
  }
  int64_t points = 1;
  for (const Axis& axis : axes) {
    if ((points *= draws ? 1 : axis.length()) <= trainer::max_trials) continue;
    throw input_error("[[grid]]: there are over {} settings; draw some with [[trials=N]]",
                      trainer::max_trials);
  }
  // Lists may have fewer settings than are to be drawn.
  const int64_t attempts = draws ? 30 * *draws : points;
  std::vector<Setting> settings;
  std::set<std::pair<decltype(Setting::values), std::optional<double>>> seen;
  for (int64_t i = 0; i < attempts && std::ssize(settings) < draws.value_or(points); ++i) {
    Setting setting;
    int64_t rest = i;
    for (const Axis& axis : axes) {
      draws ? axis.draw(random_uniform(random_bits(seed, axis.rank()), i), setting)
            : axis.set_to_point(rest % axis.length(), setting);
      rest /= axis.length();
    }
    if (seen.emplace(setting.values, setting.path_place).second)
      settings.push_back(std::move(setting));
  }
  return settings;
}

}  // namespace glmfeed::api
