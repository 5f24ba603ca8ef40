#include "base/field_mentions.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace glmfeed {
namespace {

// Control characters that stand for the brackets of a value until its mention is spelled.
constexpr char hidden_open = '\x0e';
constexpr char hidden_close = '\x0f';

bool starts_word(std::string_view text, size_t at) {
  return at == 0 || std::string_view(" \n(").find(text[at - 1]) != text.npos;
}

bool ends_word(std::string_view text, size_t at) {
  return at == text.size() || std::string_view(" \n),;:?").find(text[at]) != text.npos;
}

// The length of the "..." at the start of `text`, or 0.
size_t quoted_length(std::string_view text) {
  const size_t close = text.starts_with('"') ? text.find('"', 1) : text.npos;
  return close != text.npos && ends_word(text, close + 1) ? close + 1 : 0;
}

// The length of the [[...]] at the start of `text`, or 0. A value may hold brackets in pairs, or
// single ones as the column name (0,10] does.
size_t mention_length(std::string_view text) {
  if (!text.starts_with("[[")) return 0;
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
  for (size_t at = 0; at < message.size();) {
    const std::string_view rest = starts_word(message, at) ? message.substr(at) : "";
    const size_t length = mention_length(rest);
    std::optional<std::string> own;
    if (length > 0 && ends_word(rest, length))
      own = spell(parse_mention(rest.substr(2, length - 4)));
    if (own) {
      std::ranges::replace(*own, hidden_open, '[');
      std::ranges::replace(*own, hidden_close, ']');
      spelled += *own;
      at += length;
    } else {
      const size_t kept = std::max<size_t>(1, quoted_length(rest));
      spelled += message.substr(at, kept);
      at += kept;
    }
  }
  return spelled;
}

std::string with_value(std::string_view field, std::string_view value) {
  if (!field.ends_with("]]")) return fmt::format("{} {}", field, value);
  std::string hidden(value);
  std::ranges::replace(hidden, '[', hidden_open);
  std::ranges::replace(hidden, ']', hidden_close);
  return fmt::format("{}={}]]", field.substr(0, field.size() - 2), hidden);
}

}  // namespace glmfeed
