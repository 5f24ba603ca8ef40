// Writes text as a CSV cell that stays that text, also in a spreadsheet.
#pragma once

#include <charconv>
#include <string>

namespace glmfeed::trainer {

inline std::string csv_text(std::string_view text) {
  double number = 0;
  const char* end = text.data() + text.size();
  const bool is_formula = !text.empty() &&
                          std::string_view("=+-@\t\r").find(text[0]) != text.npos &&
                          std::from_chars(text.data(), end, number).ptr != end;
  if (!is_formula && text.find_first_of(",\"\r\n") == text.npos) return std::string(text);
  std::string cell = is_formula ? "\"'" : "\"";
  for (const char character : text) cell.append(character == '"' ? 2 : 1, character);
  return cell + '"';
}

}  // namespace glmfeed::trainer
