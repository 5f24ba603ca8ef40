#include "producer/formats/csv/cells.hpp"

namespace glmfeed::producer {
namespace {

using namespace std::string_view_literals;

// The length of the thousands separator that `text` starts with, or 0.
size_t separator_length(std::string_view text, char mark) {
  // No-break spaces and an apostrophe, in UTF-8 and then in Windows-1252.
  for (const std::string_view separator : {mark == '.' ? ","sv : "."sv, " "sv, "'"sv, "\u00a0"sv,
                                           "\u202f"sv, "\u2019"sv, "\xa0"sv, "\x92"sv}) {
    if (text.starts_with(separator)) return separator.size();
  }
  return 0;
}

// Web pages and spreadsheets pad with no-break spaces.
std::string_view without_padding(std::string_view text) {
  constexpr std::string_view space = "\u00a0";
  while (text.starts_with(space)) text.remove_prefix(space.size());
  while (text.ends_with(space)) text.remove_suffix(space.size());
  return trim(text);
}

// Moves a number's integer part to `plain`, without separators. False unless its digit groups have
// three digits, or two as in India.
bool take_integer_part(std::string_view& text, char mark, std::string& plain) {
  const auto take_digits = [&] {
    const size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    plain += text.substr(0, count);
    text.remove_prefix(count);
    return count;
  };
  const bool starts_with_zero = text.starts_with('0');
  size_t digits = take_digits();
  const std::string_view separator = text.substr(0, separator_length(text, mark));
  if (separator.empty()) return true;
  if (digits < 1 || digits > 3 || starts_with_zero) return false;
  while (text.starts_with(separator)) {
    text.remove_prefix(separator.size());
    if ((digits = take_digits()) != 2 && digits != 3) return false;
  }
  return digits == 3;
}

}  // namespace

size_t split_cells(std::string_view record, char delimiter, size_t most,
                   std::vector<std::string_view>& cells) {
  cells.clear();
  for (size_t count = 1;; ++count) {
    const size_t length = cell_length(record, delimiter);
    if (count <= most) cells.push_back(record.substr(0, length));
    if (length == record.size()) return count;
    record.remove_prefix(length + 1);
  }
}

std::string cell_text(std::string_view content) {
  std::string text;
  for (size_t at = 0; at < content.size(); ++at) {
    if (content.substr(at, 2) == "\"\"" || content.substr(at, 2) == "\r\n") ++at;
    text += content[at] == '\r' ? '\n' : content[at];
  }
  return std::string(without_padding(as_utf8(text)));
}

std::string quoted_cell(std::string_view text) {
  std::string cell = "\"";
  for (const char character : text) cell.append(character == '"' ? 2 : 1, character);
  return cell + '"';
}

bool is_missing_level(std::string_view content) {
  return content.size() <= 4 && std::ranges::count(missing_spellings, content) > 0;
}

bool is_likely_mark(std::string_view content) {
  return content.find_first_not_of("*.") == std::string_view::npos ||
         (content.size() == 2 && content[0] == '.' && std::isalpha(content[1] & 0xff) != 0);
}

bool is_missing_number(std::string_view content) {
  if (content.size() > 4) return false;
  constexpr std::array spellings{"na"sv, "#n/a"sv, "<na>"sv, "none"sv, "-nan"sv, "?"sv};
  const std::string lower = lower_case(content);
  return is_missing_level(content) || is_missing_level(lower) ||
         std::ranges::count(spellings, lower) > 0;
}

std::optional<double> read_number(std::string_view content, char mark) {
  if (mark == '.' || (mark == ',' && content.find_first_of(".,") == std::string_view::npos)) {
    if (const auto number = parse_number(content)) return number;
  }
  content = without_padding(content);
  if (content.ends_with('\xa0')) content.remove_suffix(1);
  std::string plain;
  for (const std::string_view sign : {"-"sv, "\u2212"sv, "+"sv}) {
    if (!plain.empty() || !content.starts_with(sign)) continue;
    plain = sign == "+" ? "+" : "-";
    content.remove_prefix(sign.size());
  }
  if (!take_integer_part(content, mark, plain)) return std::nullopt;
  if (content.starts_with(mark)) {
    plain += '.';
    content.remove_prefix(1);
  }
  if (content.find('.') != std::string_view::npos) return std::nullopt;
  return parse_number(plain += content);
}

}  // namespace glmfeed::producer
