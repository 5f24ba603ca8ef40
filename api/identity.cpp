#include "api/identity.hpp"

#include <algorithm>
#include <map>

#include "api/field_table.hpp"
#include "api/fit_plan.hpp"
#include "api/grid.hpp"
#include "base/error.hpp"

namespace glmfeed::api {
namespace {

std::map<std::string_view, Texts> values_by_name(const Texts& flags, Effect effect) {
  TuneSpec spec = read_saved_flags(flags);
  const FieldList fields = fields_of(spec);
  const Real alpha = spec.alpha;
  fill_defaults(fields);
  if (effect == Effect::search) spec.alpha = alpha;  // Without one, a search lays out a path.
  fill_model_defaults(spec);
  std::ranges::transform(spec.grid, spec.grid.begin(), normalized_axis);
  std::ranges::sort(spec.grid);
  std::map<std::string_view, Texts> values;
  for (const Field& field : fields) {
    if (field.affects(effect)) values[field.name] = field.texts();
  }
  return values;
}

}  // namespace

Texts saved_flags(const FieldList& fields) {
  Texts flags;
  for (const Field& field : fields) {
    if (!field.affects(Effect::recorded)) continue;
    const std::string flag = "--" + with_dashes(field.name);
    for (const std::string& text : field.texts())
      flags.push_back(field.is_switch() ? flag : fmt::format("{}={}", flag, text));
  }
  std::ranges::stable_sort(flags, {},
                           [](const std::string& flag) { return flag.substr(0, flag.find('=')); });
  return flags;
}

TuneSpec read_saved_flags(const Texts& flags) {
  TuneSpec spec;
  const FieldList fields = fields_of(spec);
  for (const std::string& flag : flags) {
    const size_t mark = flag.find('=');
    const Field* field =
        flag.starts_with("--") ? find_field(fields, flag.substr(0, mark).substr(2)) : nullptr;
    if (field == nullptr || !field->affects(Effect::recorded))
      throw input_error("the saved setting {} is unknown to this glmfeed", printable(flag, 200));
    field->set(flag.substr(mark + 1));
  }
  return spec;
}

Text first_difference(const Texts& a, const Texts& b, Effect effect, std::string_view ignored) {
  const auto others = values_by_name(b, effect);
  for (const auto& [name, values] : values_by_name(a, effect)) {
    if (name != ignored && values != others.at(name)) return fmt::format("[[saved.{}]]", name);
  }
  return std::nullopt;
}

}  // namespace glmfeed::api
