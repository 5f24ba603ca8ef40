#include "api/spelling.hpp"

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

std::string as_keyword(const Field& field, std::optional<std::string_view> given) {
  if (!given) return std::string(field.name);
  std::string_view value = *given;
  const bool is_number = field.syntax.kind != ValueKind::word &&
                         (parse_real(value) || value == field.syntax.placeholder);
  if (is_number) return fmt::format("{}={}", field.name, value);
  if (value.size() > 1 && value.starts_with('\'') && value.ends_with('\''))  // For a shell.
    value = value.substr(1, value.size() - 2);
  std::string text = fmt::format("{}=\"", field.name);
  for (const char character : value) {
    if (character == '"' || character == '\\') text += '\\';
    text += character;
  }
  return text + '"';
}

}  // namespace

std::string spelled(std::string_view message, Spelling spelling) {
  return spell_fields(message, [=](const FieldMention& named) -> Text {
    static const FieldList all =
        fields_of_all<FitSpec, TuneSpec, PredictSpec, ProfileSpec, StreamSpec, ServeSpec>();
    const Field* field = find_field(all, named.name);
    // A field of `produce` is part of a command that is to be typed into a shell.
    const bool is_for_shell = named.command == "produce";
    if (field == nullptr || !(named.command.empty() || is_for_shell)) return std::nullopt;
    return spelling == Spelling::flags || is_for_shell ? as_flag(*field, named.value)
                                                       : as_keyword(*field, named.value);
  });
}

}  // namespace glmfeed::api
