#include "producer/formats/table/column_names.hpp"

#include <numeric>
#include <utility>

#include "base/text.hpp"
#include "producer/storage/url.hpp"

namespace glmfeed::producer {
namespace {

constexpr std::string_view null_partition = "__HIVE_DEFAULT_PARTITION__";

// The length of the prefix of `path` that the user's file name, folder or glob spells out.
size_t named_length(const std::string& path, const std::vector<std::string>& named) {
  size_t length = path.size();
  for (const std::string& name : named) {
    const std::string_view fixed = std::string_view(name).substr(0, name.find_first_of("*?["));
    if (path.starts_with(fixed)) length = std::min(length, fixed.size());
  }
  return length;
}

// The fewest characters to insert, delete or replace, by Wagner and Fischer's table.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char own : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = std::exchange(diagonal, row[j + 1]) + (own == b[j] ? 0 : 1);
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

// Writers spell a space in a folder's name as %20.
std::string key_text(std::string_view spelled) { return as_utf8(trim(percent_decoded(spelled))); }

}  // namespace

std::vector<PartitionKey> partition_keys(const std::string& path,
                                         const std::vector<std::string>& named) {
  std::vector<PartitionKey> keys;
  for (size_t begin = 0, end = 0; (end = path.find('/', begin)) != path.npos; begin = end + 1) {
    const std::string_view folder = std::string_view(path).substr(begin, end - begin);
    const size_t sign = folder.find('=');
    if (sign == 0 || sign == folder.npos) continue;
    const std::string_view value = folder.substr(sign + 1);
    keys.push_back({key_text(folder.substr(0, sign)),
                    value == null_partition ? std::nullopt : std::optional(key_text(value)),
                    end <= named_length(path, named)});
  }
  return keys;
}

void ColumnNames::add(std::string name, bool is_opt_in) {
  by_folded_[folded(name)].push_back(std::ssize(names_));
  names_.push_back(std::move(name));
  opt_in_.push_back(is_opt_in);
}

void ColumnNames::add_partition_keys(const std::vector<std::string>& named) {
  for (PartitionKey& key : partition_keys(path_, named)) {
    if (has(key.name)) continue;
    add(key.name, key.is_opt_in);
    keys_.push_back(std::move(key));
  }
}

std::vector<int64_t> ColumnNames::find(const std::vector<std::string>& names) const {
  std::vector<int64_t> positions;
  for (const std::string& name : names) {
    const auto found = by_folded_.find(folded(name));
    std::vector<int64_t> matches =
        found == by_folded_.end() ? std::vector<int64_t>() : found->second;
    const auto differs = [&](int64_t i) { return names_[i] != name; };
    if (!std::ranges::all_of(matches, differs)) std::erase_if(matches, differs);
    if (matches.empty()) throw input_error("{}: there is {}", path_, no_column(name));
    if (matches.size() > 1) {
      throw input_error("{}: columns {} and {} are both named \"{}\"", path_, matches[0] + 1,
                        matches[1] + 1, name);
    }
    positions.push_back(matches[0]);
  }
  return positions;
}

std::string ColumnNames::no_column(const std::string& name) const {
  constexpr size_t longest_compared = 64;
  const std::string wanted = lower_case(name);
  std::string guess;
  size_t least = 1 + std::min<size_t>(3, (name.size() + 1) / 3);
  for (const std::string& own : names_) {
    if (std::max(own.size(), name.size()) > longest_compared) continue;
    const size_t distance = edit_distance(wanted, lower_case(own));
    if (distance >= std::min(least, name.size())) continue;
    least = distance;
    guess = fmt::format("; did you mean {}?", in_quotes(own));
  }
  return fmt::format(
      "no column \"{}\"; {} the columns {}{}", printable(name, 200),
      line_ > 0 ? fmt::format("line {} names", line_) : "it has",
      some_of(std::ssize(names_), 30, [&](int64_t i) { return in_quotes(names_[i]); }), guess);
}

int64_t ColumnNames::find_any(const std::vector<std::string>& names) const {
  const auto found = std::ranges::find_if(names, [&](const std::string& own) { return has(own); });
  return find({found == names.end() ? names[0] : *found})[0];
}

bool ColumnNames::has(const std::string& name) const { return by_folded_.contains(folded(name)); }

std::vector<int64_t> ColumnNames::data_columns() const {
  std::vector<int64_t> columns;
  for (int64_t i = 0; i < std::ssize(names_); ++i) {
    if (opt_in_[i]) continue;
    if (columns.empty() && (names_[i].empty() || names_[i].starts_with("Unnamed: 0"))) continue;
    if (names_[i].empty()) {
      throw input_error("{}: column {} has no name; name it, or list the others with [[features]]",
                        path_, i + 1);
    }
    columns.push_back(i);
  }
  return columns;
}

}  // namespace glmfeed::producer
