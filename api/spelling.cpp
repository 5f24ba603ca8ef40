#include "api/spelling.hpp"

#include <iomanip>
#include <sstream>
#include <tuple>

#include "api/field_table.hpp"
#include "base/field_mentions.hpp"
#include "base/units.hpp"

namespace glmfeed::api {
namespace {

// The fields of all commands. They point into specs that nothing changes.
template <class... Specs>
FieldList fields_of_all() {
  static std::tuple<Specs...> specs;
  FieldList all;
  for (const FieldList& own : {fields_of(std::get<Specs>(specs))...})
    all.insert(all.end(), own.begin(), own.end());
  return all;
}

std::string as_flag(const Field& field, std::optional<std::string_view> value) {
  if (field.traits.is_positional) return field.syntax.placeholder;
  const std::string flag = field.name == "output" ? "-o" : "--" + with_dashes(field.name);
  return value ? fmt::format("{} {}", flag, *value) : flag;
}

std::string as_string_literal(std::string_view value) {
  std::ostringstream text;
  text << std::quoted(value);
  return text.str();
}

std::string as_keyword(const Field& field, std::optional<std::string_view> given) {
  if (!given) return std::string(field.name);
  std::string_view value = *given;
  const bool is_number = field.syntax.kind != ValueKind::word &&
                         (parse_real(value) || value == field.syntax.placeholder);
  if (is_number) return fmt::format("{}={}", field.name, value);
  if (value.size() > 1 && value.starts_with('\'') && value.ends_with('\''))  // For a shell.
    value = value.substr(1, value.size() - 2);
  return fmt::format("{}={}", field.name, as_string_literal(value));
}

Text spell_mention(const FieldMention& mention, Spelling spelling) {
  static const FieldList all =
      fields_of_all<FitSpec, TuneSpec, PredictSpec, ProfileSpec, StreamSpec, ServeSpec>();
  const auto& [scope, name, value] = mention;
  const bool is_for_shell = spelling == Spelling::flags || scope == "produce";
  if (name.empty() && value) return is_for_shell ? std::string(*value) : as_string_literal(*value);
  const Field* field = find_field(all, name);
  if (field == nullptr) return std::nullopt;
  if (scope == "grid") return is_for_shell ? with_dashes(name) : std::string(name);
  if (!scope.empty() && scope != "produce" && scope != "saved") return std::nullopt;
  if (spelling == Spelling::python && name == "no_intercept")
    return scope == "saved" ? "fit_intercept" : "fit_intercept=False";
  return is_for_shell ? as_flag(*field, value) : as_keyword(*field, value);
}

}  // namespace

std::string spelled(std::string_view message, Spelling spelling) {
  return spell_fields(
      message, [=](const FieldMention& mention) { return spell_mention(mention, spelling); });
}

}  // namespace glmfeed::api
