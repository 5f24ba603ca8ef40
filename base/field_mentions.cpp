#include "base/field_mentions.hpp"

#include <algorithm>

namespace glmfeed {
namespace {

// The length of the [[...]] at the start of `text`, or 0. A value may hold brackets in pairs, or
// single ones as the column name (0,10] does.
size_t mention_length(std::string_view text) {
  size_t end = text.find("]]");
  const size_t next_mention = std::min(text.find(" [["), text.size());
  for (size_t at = 0, depth = 0; at < next_mention; ++at) {
    if (text[at] == '[') ++depth;
    if (text[at] != ']' || --depth > 0) continue;
    if (text[at - 1] == ']') end = at;
    break;
  }
  return end == text.npos ? 0 : std::min(text.find_first_not_of(']', end), text.size());
}

FieldMention parse_mention(std::string_view text) {
  const size_t mark = text.find('=');
  const std::string_view name = text.substr(0, mark);
  const size_t point = name.find('.');
  return {point == name.npos ? "" : name.substr(0, point), name.substr(point + 1),
          mark == text.npos ? std::nullopt : std::optional(text.substr(mark + 1))};
}

}  // namespace

std::string spell_fields(std::string_view message, const FieldSpeller& spell) {
  std::string spelled;
  for (size_t at = 0; (at = message.find("[[")) != message.npos;) {
    const size_t length = mention_length(message.substr(at));
    const auto own =
        length > 0 ? spell(parse_mention(message.substr(at + 2, length - 4))) : std::nullopt;
    spelled.append(message.substr(0, at)).append(own.value_or("["));
    message.remove_prefix(at + (own ? length : 1));
  }
  return spelled.append(message);
}

}  // namespace glmfeed
