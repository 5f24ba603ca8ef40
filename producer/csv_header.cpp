#include "producer/csv_header.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "producer/text.hpp"

namespace glmfeed {
namespace {

constexpr size_t npos = std::string_view::npos;

// The cells of a line; none if a quote is left open.
std::vector<std::string> split(std::string_view line, char delimiter) {
  std::vector<std::string> cells;
  while (true) {
    const size_t length = cell_length(line, delimiter);
    if (length == npos) return {};
    std::string& cell = cells.emplace_back(cell_content(line.substr(0, length)));
    for (size_t at = 0; (at = cell.find("\"\"", at)) != npos; ++at) cell.erase(at, 1);
    if (length == line.size()) return cells;
    line.remove_prefix(length + 1);
  }
}

// Names may hold other delimiters, but numbers do not, so the first row has a say.
char find_delimiter(std::string_view header, std::string_view first_row) {
  char best = ',';
  size_t most_cells = 1;
  for (const char delimiter : {'\t', ';', ','}) {
    const size_t cells = split(header, delimiter).size();
    if (cells < 2) continue;
    if (split(first_row, delimiter).size() == cells) return delimiter;
    if (cells > most_cells) best = delimiter;
    most_cells = std::max(most_cells, cells);
  }
  return best;
}

// Moves `entry` past the next line that has cells, and returns that line.
std::string take_row(const File& file, FileEntry& entry) {
  while (entry.text_begin < file.size()) {
    const int64_t end = file.next_line(entry.text_begin);
    const Bytes bytes = file.read(entry.text_begin, end - entry.text_begin);
    entry.text_begin = end;
    ++entry.first_line;
    std::string_view text = bytes.text();
    if (const std::string_view line = take_line(text); has_cells(line)) return std::string(line);
  }
  return "";
}

std::string listing(const std::vector<std::string>& names) {
  return some_of(std::ssize(names), 30, [&](int64_t i) { return in_quotes(names[i]); });
}

}  // namespace

size_t cell_length(std::string_view text, char delimiter) {
  size_t at = text.find_first_not_of(' ');
  while (at < text.size() && text[at] == '"') {  // A doubled quote closes and opens again.
    at = text.find('"', at + 1);
    if (at++ == npos) return npos;
  }
  return std::min(text.find(delimiter, at), text.size());
}

std::string_view cell_content(std::string_view cell) {
  cell = trim(cell);
  const bool is_quoted = cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"');
  return is_quoted ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

std::optional<double> read_cell(std::string_view content) {
  if (const auto number = parse_number(content)) return number;
  const std::string word = lower_case(content);
  if (word.empty() || word == "na" || word == "n/a" || word == "#n/a" || word == "<na>" ||
      word == "null") {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return std::nullopt;
}

CsvHeader::CsvHeader(const File& file)
    : entry_{.path = file.name(), .bytes = file.size(), .text_begin = start_of_text(file)} {
  const std::string header = take_row(file, entry_);
  if (header.empty()) throw input_error("{}: the file is empty", file.name());
  FileEntry after_first_row = entry_;
  delimiter_ = find_delimiter(header, take_row(file, after_first_row));
  names_ = split(header, delimiter_);
  if (names_.empty()) {
    throw input_error("{}:{}: a quote is not closed on its line", file.name(),
                      entry_.first_line - 1);
  }
  // Whole numbers are the names that pandas gives to an array's columns.
  const auto is_number = [](const std::string& name) { return parse_number(name).has_value(); };
  const auto is_fraction = [](const std::string& name) { return name.find('.') != npos; };
  if (std::ranges::all_of(names_, is_number) && std::ranges::any_of(names_, is_fraction)) {
    throw input_error("{}:{}: the first line holds numbers, but it must name the columns",
                      file.name(), entry_.first_line - 1);
  }
}

std::vector<int64_t> CsvHeader::find(const std::vector<std::string>& names) const {
  std::unordered_map<std::string, std::vector<int64_t>> by_lower_case;
  for (int64_t i = 0; i < std::ssize(names_); ++i)
    by_lower_case[lower_case(names_[i])].push_back(i);
  std::vector<int64_t> positions;
  for (const std::string& name : names) {
    std::vector<int64_t> matches = by_lower_case[lower_case(trim(name))];
    const auto differs = [&](int64_t i) { return names_[i] != name; };
    if (!std::ranges::all_of(matches, differs)) std::erase_if(matches, differs);
    if (matches.empty()) {
      throw input_error("{}: there is no column \"{}\"; line {} names the columns {}", entry_.path,
                        name, entry_.first_line - 1, listing(names_));
    }
    if (matches.size() > 1) {
      throw input_error("{}: columns {} and {} are both named \"{}\"", entry_.path, matches[0] + 1,
                        matches[1] + 1, name);
    }
    positions.push_back(matches[0]);
  }
  return positions;
}

bool CsvHeader::has(const std::string& name) const {
  const std::string wanted = lower_case(trim(name));
  return std::ranges::any_of(names_, [&](const auto& own) { return lower_case(own) == wanted; });
}

std::vector<int64_t> CsvHeader::data_columns() const {
  std::vector<int64_t> columns;
  const auto last_named = std::find_if(names_.rbegin(), names_.rend(),
                                       [](const std::string& name) { return !name.empty(); });
  for (int64_t i = 0; i < names_.rend() - last_named; ++i) {
    if (i == 0 && (names_[0].empty() || names_[0] == "Unnamed: 0")) continue;
    if (names_[i].empty()) {
      throw input_error("{}: column {} has no name; name it, or list the others with --features",
                        entry_.path, i + 1);
    }
    columns.push_back(i);
  }
  return columns;
}

}  // namespace glmfeed
