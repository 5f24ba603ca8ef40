#include "producer/formats/csv/quotes.hpp"

#include "producer/formats/csv/cells.hpp"

namespace glmfeed::producer {
namespace {

constexpr size_t nowhere = std::string_view::npos;

constexpr std::string_view unclosed_quote =
    "a quote is not closed; if quotes are ordinary characters in this file, give [[quotes=none]]";
constexpr std::string_view text_after_quote =
    "a quote opens a cell that ends on a later line, and text follows its closing quote; if "
    "quotes are ordinary characters in this file, give [[quotes=none]]";
constexpr std::string_view rows_within_quotes =
    "a quote opens a cell whose lines look like rows; give [[quotes=none]] if they are rows, or "
    "[[quotes=doubled]] or [[=backslash]] if they are one cell";

bool separates_cells(char character, char delimiter) {
  return character == delimiter || (delimiter == ' ' && character == '\t');
}

// A quote opens a quoted cell only at the cell's start. The one in 5" disks is literal.
bool opens_cell(std::string_view text, size_t quote, char delimiter) {
  while (quote > 0 && text[quote - 1] == ' ' && delimiter != ' ') --quote;
  return quote == 0 || separates_cells(text[quote - 1], delimiter);
}

bool closes_cell(std::string_view text, size_t quote, char delimiter) {
  if (quote == nowhere) return false;
  for (const char next : text.substr(quote + 1)) {
    if (next == '\n' || separates_cells(next, delimiter)) return true;
    if (next != ' ' && next != '\t' && next != '\r' && next != '\x1a') return false;
  }
  return true;
}

size_t skip_escaped(std::string_view text, size_t open) {
  size_t at = open + 1;
  while ((at = text.find_first_of("\\\"", at)) != nowhere && text[at] == '\\') at += 2;
  return at;
}

struct ClosingQuote {
  size_t at = nowhere;
  bool has_escapes = false;
};

// A \" may be an escape, as Spark and R write it, or the end of a path such as "C:\". This takes
// the interpretation that closes the cell properly, and if both do, on the earlier line.
ClosingQuote find_closing_quote(std::string_view text, size_t open, const RecordSyntax& syntax) {
  if (syntax.quotes == data::Quotes::backslash) return {skip_escaped(text, open), true};
  bool follows_backslash = false;
  size_t plain = open + 1;
  for (; (plain = text.find('"', plain)) != nowhere; plain += 2) {
    follows_backslash = follows_backslash || text[plain - 1] == '\\';
    if (plain + 1 == text.size() || text[plain + 1] != '"') break;
  }
  if (syntax.quotes || !follows_backslash) return {plain};
  const size_t escaped = skip_escaped(text, open);
  if (escaped == plain || !closes_cell(text, escaped, syntax.delimiter)) return {plain};
  const bool plain_is_first = plain < escaped && closes_cell(text, plain, syntax.delimiter) &&
                              text.substr(plain, escaped - plain).find('\n') != nowhere;
  return plain_is_first ? ClosingQuote{plain} : ClosingQuote{escaped, true};
}

std::vector<std::string_view> cells_of_line(std::string_view line, char delimiter) {
  return cells_of(delimiter == ' ' ? trim(line) : line, delimiter, nowhere);
}

// Detects two stray quotes in one column, such as ditto marks, that look like one multi-line cell.
// Without them, its first and last lines are whole rows with numbers in the same columns.
bool hides_rows(std::string_view record, size_t open, size_t close, char delimiter) {
  const size_t first_end = record.find('\n', open);
  const size_t last_begin = record.rfind('\n', close) + 1;
  const auto line = [&](size_t begin, size_t quote, size_t end) {
    std::string text(record.substr(begin, end - begin));
    text[quote - begin] = '\'';
    return text;
  };
  const std::string first = line(record.rfind('\n', open) + 1, open, first_end);
  const std::string last =
      line(last_begin, close, std::min(record.find('\n', close), record.size()));
  const auto above = cells_of_line(first, delimiter);
  const auto below = cells_of_line(last, delimiter);
  const std::string joined = fmt::format("{}'{}", record.substr(0, open), record.substr(close + 1));
  const size_t columns = cells_of_line(joined, delimiter).size();
  if (above.size() != columns || below.size() != columns) return false;
  std::string_view between = record.substr(first_end + 1, last_begin - first_end - 1);
  if (has_cells(between) && cells_of_line(take_line(between), delimiter).size() == columns) {
    return true;
  }
  int64_t agreement = 0;
  for (size_t i = 0; i < columns; ++i) {
    const std::string_view one = cell_content(above[i]);
    const std::string_view other = cell_content(below[i]);
    if (is_missing_number(one) || is_missing_number(other)) continue;
    if (is_number(one) || is_number(other))
      agreement += is_number(one) == is_number(other) ? 1 : -1;
  }
  return agreement >= 0;
}

void append_unescaped(std::string_view content, std::string& standard) {
  standard += '"';
  for (size_t at = 0; at < content.size(); ++at) {
    const std::string_view pair = content.substr(at, 2);
    if (pair == "\\\"" || pair == "\\\\") ++at;
    standard.append(content[at] == '"' ? 2 : 1, content[at]);
  }
  standard += '"';
}

// Moves the first cell of `record` to `standard`.
void move_cell(std::string_view& record, const RecordSyntax& syntax, std::string& standard) {
  const size_t open = syntax.delimiter == ' ' ? 0 : record.find_first_not_of(' ');
  const bool is_quoted = open < record.size() && record[open] == '"';
  const bool is_literal = syntax.quotes == data::Quotes::none;
  size_t length = 0;
  if (is_quoted && !is_literal) {
    const ClosingQuote close = find_closing_quote(record, open, syntax);
    length = std::min(close.at, record.size() - 1) + 1;
    if (close.has_escapes) {
      append_unescaped(record.substr(open + 1, close.at - open - 1), standard);
      record.remove_prefix(std::exchange(length, 0));
    }
  }
  while (length < record.size() && !separates_cells(record[length], syntax.delimiter)) ++length;
  const std::string_view cell = record.substr(0, length);
  if (is_quoted && is_literal) {
    standard += quoted_cell(cell);
  } else {
    standard += cell;
  }
  record.remove_prefix(length);
}

// Returns the count of cells. With `joins_blanks`, a run of blanks is one delimiter.
size_t move_cells(std::string_view record, const RecordSyntax& syntax, bool joins_blanks,
                  std::string& standard) {
  standard.clear();
  for (size_t cells = 1;; ++cells) {
    move_cell(record, syntax, standard);
    if (record.empty()) return cells;
    record.remove_prefix(1);
    if (joins_blanks) record = trim(record);
    standard += syntax.separator();
  }
}

}  // namespace

RecordEnd find_record_end(std::string_view text, size_t line_length, const RecordSyntax& syntax) {
  RecordEnd end{line_length, syntax.quotes != data::Quotes::none};
  if (!end.is_standard) return end;
  size_t long_open = nowhere;  // The quotes of the first cell that holds a line break.
  size_t long_close = nowhere;
  for (size_t at = 0; (at = text.substr(0, end.length).find('"', at)) != nowhere; ++at) {
    if (!opens_cell(text, at, syntax.delimiter)) continue;
    const ClosingQuote close = find_closing_quote(text, at, syntax);
    if (close.at == nowhere) return {text.size(), true, unclosed_quote};
    end.is_standard = end.is_standard && !close.has_escapes;
    if (close.at > end.length) {
      end.length = std::min(text.find('\n', close.at), text.size());
      if (!closes_cell(text, close.at, syntax.delimiter))
        return {end.length, true, text_after_quote};
      if (long_open == nowhere) std::tie(long_open, long_close) = std::pair{at, close.at};
    }
    at = close.at;
  }
  if (long_open != nowhere && !syntax.quotes &&
      hides_rows(text.substr(0, end.length), long_open, long_close, syntax.delimiter)) {
    end.fault = rows_within_quotes;
  }
  return end;
}

void standardize(std::string_view record, const RecordSyntax& syntax, std::string& standard) {
  const bool is_spaced = syntax.delimiter == ' ';
  const size_t cells = move_cells(is_spaced ? trim(record) : record, syntax, is_spaced, standard);
  if (cells < syntax.spaced_columns) move_cells(record, syntax, false, standard);
}

}  // namespace glmfeed::producer
