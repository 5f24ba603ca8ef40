#include "producer/formats/table/margins.hpp"

#include <array>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {
namespace {

constexpr int64_t most_margin_rows = 20'000;
constexpr int64_t most_margin_bytes = 2 * mebibyte;  // Of text, whose rows are not yet counted.

// A grand total stands beside subtotals in one column, so the two are summed apart.
enum class RowName { plain, total, subtotal };

RowName row_name(const std::string& word) {
  const auto is_sum = [](std::string_view part) {
    constexpr std::array words{"all", "overall", "sum", "(total)", "result", "ergebnis", "totaal"};
    return std::ranges::count(words, part) > 0;
  };
  if (word.starts_with("grand ") || is_total(word) || is_sum(word)) return RowName::total;
  const bool is_part = is_subtotal(word) || is_sum(word.substr(0, word.find(' '))) ||
                       is_sum(word.substr(word.rfind(' ') + 1));
  return is_part ? RowName::subtotal : RowName::plain;
}

struct MarginSum : ColumnSum {
  // Whether these rows are the totals of `rest`. Each must sum several rows, and may be rounded.
  [[nodiscard]] bool totals(const MarginSum& rest) const {
    return terms > 0 && 2 * rest.terms >= 3 * terms && rest.terms > 1 && sum != 0 &&
           std::abs(sum - rest.sum) <= 1e-4 * std::abs(sum);
  }

  std::string first_name;
};

// Whether the first (0) or the last (1) value is the sum of at least four others.
bool ends_in_sum(const std::vector<double>& values, int end) {
  MarginSum own;
  MarginSum rest;
  for (size_t row = 0; row < values.size(); ++row) {
    (row == (end == 0 ? 0 : values.size() - 1) ? own : rest).add(values[row]);
  }
  return rest.terms >= 4 && own.totals(rest);
}

struct TargetSums {
  std::vector<double> values;
  std::map<std::string, std::array<MarginSum, 3>> by_name;  // By column, and then by RowName.
};

// The target is the table's first needed column. Empty if there are too many rows.
TargetSums sum_target(RowTable& table, const std::vector<data::Input>& inputs) {
  TargetSums sums;
  const ColumnNames& header = table.header();
  std::vector<std::optional<data::InputKind>> kinds(header.names().size());  // Empty if unused.
  for (const data::Input& input : inputs) {
    if (!header.has(input.name)) continue;  // A partition key.
    kinds[header.find_any({input.name})] = input.kind;
  }
  std::vector<int64_t> labels;
  for (int64_t column = 0; column < header.own_columns(); ++column) {
    const bool is_number = kinds[column] == data::InputKind::number;
    if (!is_number && table.may_hold_words(column)) labels.push_back(column);
  }
  while (table.next()) {
    if (std::ssize(sums.values) == most_margin_rows) return {};
    const auto drops_row = [&](int64_t own) { return kinds[own] && table.is_missing(own); };
    const bool is_dropped = std::ranges::any_of(labels, drops_row);
    sums.values.push_back(is_dropped ? NAN : table.number(table.column(0)));
    for (const int64_t column : labels) {
      const std::string_view text = table.text(column);
      MarginSum& own =
          sums.by_name[header.names()[column]].at(static_cast<size_t>(row_name(lower_case(text))));
      if (own.first_name.empty()) own.first_name = text;
      own.add(sums.values.back());
    }
  }
  return sums;
}

bool is_sum_of_a_feature(RowTable& table, const std::vector<data::Input>& inputs, int end) {
  std::map<int64_t, std::vector<double>> features;
  for (const data::Input& input : inputs) {
    if (input.role == data::Role::target || input.kind != data::InputKind::number) continue;
    features[table.header().find_any({input.name})];
  }
  while (table.next()) {
    for (auto& [column, values] : features) values.push_back(table.number(column));
  }
  return std::ranges::any_of(features,
                             [&](const auto& own) { return ends_in_sum(own.second, end); });
}

std::optional<std::string> find_margin_rows(const data::Manifest& manifest,
                                            const data::Dataset& dataset, const Root& root,
                                            const std::string& target) {
  const auto open = [&] {
    return open_row_table(root, manifest.files[0].path, dataset.csv, {{target}},
                          manifest.text ? "csv" : "parquet", dataset.na_values);
  };
  const auto [values, by_name] = sum_target(*open(), manifest.inputs);
  // Labels and proportions have no totals.
  if (std::ranges::none_of(values, [](double x) { return std::abs(x) > 1; })) return std::nullopt;
  for (const auto& [column, sums] : by_name) {
    for (const MarginSum& named : std::span(sums).subspan(1)) {
      if (!named.totals(sums[0])) continue;
      return fmt::format(
          "{} sums to the same over the rows named {} in column {} as over the others",
          in_quotes(target), in_quotes(named.first_name), in_quotes(column));
    }
  }
  for (const int end : {0, 1}) {
    if (!ends_in_sum(values, end) || !is_sum_of_a_feature(*open(), manifest.inputs, end)) continue;
    return fmt::format("the {} row holds the sums of all others", end == 0 ? "first" : "last");
  }
  return std::nullopt;
}

}  // namespace

bool is_total(std::string_view name) {
  constexpr std::array words{"total", "totals", "grand total", "subtotal", "summe", "gesamt"};
  return std::ranges::count(words, trim(name.substr(0, name.find_first_of(":(")))) > 0;
}

bool is_subtotal(std::string_view name) {
  return is_total(name) || is_total(name.substr(0, name.find(' '))) ||
         is_total(name.substr(name.find_last_of(" -") + 1));
}

std::string totals_message(const std::string& path, const std::string& finding) {
  return fmt::format(
      "{}: {}; remove the rows of totals, or list their names in [[na_values]] if the fit reads "
      "that column; [[skip_footer=0]] keeps them",
      path, finding);
}

std::optional<std::string> find_margins(const data::Manifest& manifest,
                                        const data::Dataset& dataset, const Root& root) {
  const data::Input* target = data::find_input(manifest.inputs, data::Role::target);
  if (target == nullptr || target->kind != data::InputKind::number ||
      dataset.csv.skip_footer == 0 || follows_model(dataset)) {
    return std::nullopt;
  }
  const data::FileEntry& file = manifest.files[0];
  if (manifest.text ? file.bytes > most_margin_bytes : file.rows > most_margin_rows)
    return std::nullopt;
  try {
    const auto finding = find_margin_rows(manifest, dataset, root, target->name);
    return finding ? std::optional(totals_message(file.path, *finding)) : std::nullopt;
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    return std::nullopt;  // Reading the rows for the fit names a bad cell, with better advice.
  }
}

}  // namespace glmfeed::producer
