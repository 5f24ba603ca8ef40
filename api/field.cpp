#include "api/field.hpp"

#include <algorithm>

#include "api/syntax.hpp"
#include "base/error.hpp"
#include "base/field_mentions.hpp"
#include "base/units.hpp"

namespace glmfeed::api {
namespace {

// These take text that has been normalized.
void store(bool& member, const std::string& /*text*/) { member = true; }
void store(Text& member, const std::string& text) { member = text; }
void store(Texts& member, const std::string& text) { member.push_back(text); }
void store(Count& member, const std::string& text) { member = std::stoll(text); }
void store(Counts& member, const std::string& text) { member.push_back(std::stoll(text)); }
void store(Real& member, const std::string& text) { member = parse_real(text); }

void store(OutputPenalties& member, const std::string& text) {
  const auto [place, is_new] = member.insert(syntax::parse_output_penalty(text).value());
  if (is_new) return;
  throw input_error("[[output_penalties]] names the output \"{}\" twice",
                    printable(place->first, 200));
}

Texts texts_of(bool member) { return Texts(member ? 1 : 0); }

template <class Value>
Texts texts_of(const std::optional<Value>& member) {
  return member ? Texts{fmt::format("{}", *member)} : Texts();
}

template <class Value>
Texts texts_of(const std::vector<Value>& member) {
  Texts texts;
  for (const Value& value : member) texts.push_back(fmt::format("{}", value));
  return texts;
}

Texts texts_of(const OutputPenalties& member) {
  Texts texts;
  for (const auto& [output, penalty] : member)
    texts.push_back(fmt::format("{}={},{}", output, penalty.first, penalty.second));
  return texts;
}

}  // namespace

bool Field::is_list() const {
  return std::holds_alternative<Texts*>(member) || std::holds_alternative<Counts*>(member) ||
         std::holds_alternative<OutputPenalties*>(member);
}

Texts Field::texts() const {
  return std::visit([](const auto* own) { return texts_of(*own); }, member);
}

void Field::set(const std::string& text) const {
  const Text normal = syntax.normalize ? syntax.normalize(text) : text;
  if (normal) return std::visit([&](auto* own) { store(*own, *normal); }, member);
  if (std::holds_alternative<Counts*>(member))
    throw input_error("[[{}]]: {} is not {}", name, text, syntax.expected);
  throw input_error("{}: the value must be {}", with_value(fmt::format("[[{}]]", name), text),
                    syntax.expected);
}

const Field* find_field(const FieldList& fields, std::string_view name) {
  std::string own(name);
  std::ranges::replace(own, '-', '_');
  const auto found = std::ranges::find(fields, std::string_view(own), &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

void check_fields(const FieldList& fields) {
  for (const Field& field : fields) {
    const Texts texts = field.texts();
    if (texts.empty() && field.traits.is_required)
      throw input_error("[[{}]] is required", field.name);
    if (texts.empty()) continue;
    std::visit([](auto* own) { *own = {}; }, field.member);
    for (const std::string& text : texts) field.set(text);
    const Field* other = find_field(fields, field.traits.excludes);
    if (other != nullptr && other->is_given())
      throw input_error("[[{}]] excludes [[{}]]", other->name, field.name);
  }
}

void fill_defaults(const FieldList& fields) {
  for (const Field& field : fields) {
    const std::string value(field.traits.default_value);
    if (!value.empty() && !field.is_given()) field.set(value);
  }
}

std::string with_dashes(std::string_view name) {
  std::string dashed(name);
  std::ranges::replace(dashed, '_', '-');
  return dashed;
}

}  // namespace glmfeed::api
