// One field of a spec: its name, help, range and default, bound to the member that holds its value.
#pragma once

#include <functional>
#include <string_view>
#include <variant>

#include "api/specs.hpp"

namespace glmfeed::api {

enum class ValueKind { real, count, duration, word };

// The values that a field takes, as text.
struct Syntax {
  std::string placeholder;  // In help, such as FILE.
  ValueKind kind = ValueKind::word;
  std::string expected;  // Ends the sentence "the value must be".
  // The one way to write a value, or nothing for one that is out of range. Empty: any text will do.
  std::function<Text(const std::string&)> normalize;
  std::string choices;  // For help.
};

// What a field bears on. Each level includes those before it.
enum class Effect {
  none,
  recorded,  // A merge takes it from the shards, but a run may resume with another value.
  fit,       // A checkpoint of a fit must have the same value.
  search,    // So must a saved search.
};

struct FieldTraits {
  std::string_view default_value;  // Empty if there is none, or if it depends on other fields.
  std::optional<int> axis;         // Its place among a grid's axes, of which 0 varies fastest.
  std::optional<Effect> effect;    // By default that of its group.
  std::string_view excludes;       // An earlier field.
  bool is_comma_separated = false;
  bool is_required = false;
  bool is_positional = false;
};

struct Field {
  using Member = std::variant<bool*, Text*, Texts*, Count*, Counts*, Real*, OutputPenalties*>;

  std::string_view name;
  Member member;
  Syntax syntax;
  std::string help;
  FieldTraits traits;
  std::string_view group;  // A heading of the help, which leaves out fields that have none.

  [[nodiscard]] bool is_switch() const { return std::holds_alternative<bool*>(member); }
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_given() const { return !texts().empty(); }
  [[nodiscard]] bool affects(Effect effect) const { return traits.effect >= effect; }
  // Its values, as `set` reads them. A switch that is on has one, which is empty.
  [[nodiscard]] Texts texts() const;
  // Replaces the value, adds to a list, or turns a switch on. Throws at a value out of range.
  void set(const std::string& text) const;
};

using FieldList = std::vector<Field>;

// Null if there is none. Dashes stand for underscores.
const Field* find_field(const FieldList& fields, std::string_view name);
// Throws at a value out of range, or at fields that exclude each other. Normalizes the values.
void check_fields(const FieldList& fields);
void fill_defaults(const FieldList& fields);

std::string with_dashes(std::string_view name);

}  // namespace glmfeed::api
