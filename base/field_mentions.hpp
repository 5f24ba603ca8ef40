// How a message names a field of a spec: [[skip_footer]], or with a value [[skip_footer=1]]. Each
// client spells these its own way, as --skip-footer 1 or skip_footer=1, before a user sees them.
// [[produce.root]] is a field of the command `produce`, whichever command gives the message.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace glmfeed {

struct FieldMention {
  std::string_view command;  // Empty for the command that is running.
  std::string_view name;
  std::optional<std::string_view> value;
};

// Returns nothing for what is no field, such as the [[1]] in a column's name. That text stays.
using FieldSpeller = std::function<std::optional<std::string>(const FieldMention&)>;

std::string spell_fields(std::string_view message, const FieldSpeller& spell);

// Spells all the fields that a text mentions, where that cannot wait until a whole report is made.
using Speller = std::function<std::string(std::string_view)>;

}  // namespace glmfeed
