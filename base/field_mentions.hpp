// How a message names a field of a spec: [[skip_footer]], or with a value [[skip_footer=1]]. Each
// client spells these its own way, as --skip-footer 1 or skip_footer=1, before a user sees them.
//
//   Mention                 As a flag        As a keyword
//   [[=svrg]]               svrg             "svrg"         One more value of the last field
//   [[grid.l1_ratio]]       l1-ratio         l1_ratio       An axis of a grid
//   [[saved.no_intercept]]  --no-intercept   no_intercept   A setting, whether it is on or off
//   [[produce.root]]        --root           --root         For the command `produce`, in a shell
//
// A mention stands as a word of its own, outside double quotes. Other brackets are users' text,
// as in the column "[[alpha]]" or the file runs/[[alpha]].csv.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace glmfeed {

struct FieldMention {
  std::string_view scope;  // What comes before a dot, if anything.
  std::string_view name;
  std::optional<std::string_view> value;
};

// Returns nothing for what is no field, such as the [[1]] in a column's name. That text stays.
using FieldSpeller = std::function<std::optional<std::string>(const FieldMention&)>;

std::string spell_fields(std::string_view message, const FieldSpeller& spell);

// Makes [[output=value]] of [[output]], for a value that may hold any brackets. A `field` that is
// no mention is followed by a space and the value.
std::string with_value(std::string_view field, std::string_view value);

// Spells all the fields that a text mentions, where that cannot wait until a whole report is made.
using Speller = std::function<std::string(std::string_view)>;

}  // namespace glmfeed
