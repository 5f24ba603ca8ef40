// Small helpers for text from files.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace glmfeed {

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";  // In UTF-8.

std::string lower_case(std::string_view text);  // Changes only ASCII letters.
// Unicode case folding after trimming: names that differ only in letter case or in surrounding
// spaces give the same result.
std::string folded(std::string_view name);

inline std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

inline bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; });
}

// Returns UTF-8 in normal form C. Text that is not valid UTF-8 is read as Windows-1252.
std::string as_utf8(std::string_view text);

// Text from a file, shortened and made safe to print, in quotes.
std::string in_quotes(std::string_view text);

// Returns nothing unless all of `text` is one number.
std::optional<double> parse_number(std::string_view text);

// Removes the first line from `text`, and returns it without its line end.
inline std::string_view take_line(std::string_view& text) {
  const size_t length = std::min(text.find('\n'), text.size());
  std::string_view line = text.substr(0, length);
  text.remove_prefix(std::min(length + 1, text.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace glmfeed
