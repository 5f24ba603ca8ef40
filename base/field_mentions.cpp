#include "base/field_mentions.hpp"

namespace glmfeed {
namespace {

// The length of the [[...]] at the start of `text`, or 0. A value may hold brackets in pairs.
size_t mention_length(std::string_view text) {
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    if (text[at] == '[') ++depth;
    if (text[at] == ']' && --depth == 0) return text[at - 1] == ']' ? at + 1 : 0;
  }
  return 0;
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
