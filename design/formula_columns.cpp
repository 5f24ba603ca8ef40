#include "design/formula_columns.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/random_bits.hpp"
#include "base/text.hpp"
#include "design/expression.hpp"

namespace glmfeed::design {

InputIndex::InputIndex(const std::vector<data::Input>& inputs) {
  std::map<std::string_view, int64_t> widths;
  for (const data::Input& input : inputs) {
    const Entry entry{&input, widths[input.tensor()]++};
    by_name_.emplace(input.name, entry);
    by_folded_name_.emplace(folded(input.name), entry);
  }
}

const InputIndex::Entry* InputIndex::find(const std::string& name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return &found->second;
  const auto found = by_folded_name_.find(folded(name));
  return found == by_folded_name_.end() ? nullptr : &found->second;
}

const InputIndex::Entry& InputIndex::at(const std::string& name) const {
  const Entry* entry = find(name);
  if (entry == nullptr) throw input_error("the formula's column {} is no input", in_quotes(name));
  return *entry;
}

std::set<const data::Input*> InputIndex::inputs_of(const std::vector<const Node*>& columns) const {
  std::set<const data::Input*> inputs;
  for (const Node* column : columns) {
    if (const Entry* entry = find(column->text)) inputs.insert(entry->input);
  }
  return inputs;
}

int32_t find_level(std::string_view formula, const data::Input& input, const Node& word) {
  const std::vector<std::string>& levels = input.levels;
  auto found = std::ranges::find(levels, trim(word.text));
  if (const auto value = data::level_value(word.text); value && found == levels.end())
    found = std::ranges::find(levels, value, data::level_value);
  if (found != levels.end()) return static_cast<int32_t>(found - levels.begin());
  throw formula_error(formula, word.begin,
                      fmt::format("{} is none of the levels of {}, which are {}",
                                  in_quotes(word.text), in_quotes(input.name),
                                  some_of(std::ssize(levels), 10,
                                          [&](int64_t i) { return in_quotes(levels[i]); })));
}

FormulaColumns::FormulaColumns(const data::Catalog& catalog)
    : catalog_(catalog),
      index_(catalog.manifest().inputs),
      text_(catalog.manifest().formula.value().text) {
  for (const data::Input& input : catalog.manifest().inputs) {
    if (input.is_coded() || input.levels.empty()) continue;
    NumberLevels& own = number_levels_[&input];
    for (double code = 0; const std::string& level : input.levels) {
      if (const auto value = data::level_value(level)) own.codes.emplace(*value + 0.0, code);
      if (level == data::missing_level) own.missing = code;
      own.other = code++;
    }
  }
  for (const auto& names : catalog.manifest().formula.value().clusters) {
    for (const std::string& name : names) {
      const data::Input* input = index_.at(name).input;
      if (!input->is_coded() || cluster_hashes_.contains(input)) continue;
      for (const std::string& level : input->levels)
        cluster_hashes_[input].push_back(data::cluster_hash(level));
    }
  }
}

void FormulaColumns::refuse(const Variable& variable, const RowRange& range, int64_t row,
                            std::string_view fault) const {
  const auto [input, column] = index_.at(columns_in(variable.expression).at(0)->text);
  const int tensor = data::find_tensor(range.batch.schema, input->tensor());
  throw input_error("{}: {}",
                    catalog_.name_cell(range.batch, tensor, range.first_in_batch + row, column),
                    printable(fault, 400));
}

std::vector<double> FormulaColumns::stored(const std::string& name, const RowRange& range) const {
  const auto [input, column] = index_.at(name);
  const data::Tensor& tensor =
      range.block.tensors.at(data::find_tensor(range.batch.schema, input->tensor()));
  std::vector<double> values(range.rows);
  for (int64_t row = 0; row < range.rows; ++row) {
    const int64_t place = (range.first + row) * tensor.columns + column;
    if (tensor.dtype == data::DType::int32) {
      const int32_t code = tensor.values.as<int32_t>()[place];
      values[row] = code < 0 ? NAN : static_cast<double>(code);
    } else {
      values[row] = tensor.values.as<double>()[place];
    }
  }
  return values;
}

std::vector<double> FormulaColumns::filled(const std::string& name, const RowRange& range) const {
  std::vector<double> values = stored(name, range);
  if (const std::optional<double> fill = index_.at(name).input->fill)
    std::ranges::replace_if(
        values, [](double value) { return std::isnan(value); }, *fill);
  return values;
}

std::vector<double> FormulaColumns::codes(const std::string& name, const RowRange& range) const {
  const auto levels = number_levels_.find(index_.at(name).input);
  if (levels == number_levels_.end()) return filled(name, range);
  const NumberLevels& own = levels->second;
  std::vector<double> values = stored(name, range);
  for (double& value : values) {
    const auto found = own.codes.find(value + 0.0);
    value = std::isnan(value) ? own.missing : found == own.codes.end() ? own.other : found->second;
  }
  return values;
}

// A column that another term reads by its levels may still hold numbers.
std::vector<double> FormulaColumns::numbers(const Node& column, const RowRange& range) const {
  std::vector<double> values = filled(column.text, range);
  const data::Input& input = *index_.at(column.text).input;
  if (!input.is_coded()) return values;
  for (double& value : values) {
    if (std::isnan(value)) continue;
    const std::string& level = input.levels.at(static_cast<size_t>(value));
    const std::optional<double> number = data::level_value(level);
    if (!number) {
      throw formula_error(text_, column.begin,
                          fmt::format("this needs numbers, but {} has the level {}",
                                      in_quotes(input.name), in_quotes(level)));
    }
    value = *number;
  }
  return values;
}

std::vector<double> FormulaColumns::computed(const Variable& variable,
                                             const RowRange& range) const {
  std::vector<bool> is_missing(range.rows);
  const auto noting_missing = [&](std::vector<double> values) {
    for (int64_t row = 0; row < range.rows; ++row) {
      if (std::isnan(values[row])) is_missing[row] = true;
    }
    return values;
  };
  const auto matches = [&](const Node& column, const Node& word) {
    const double code = find_level(text_, *index_.at(column.text).input, word);
    std::vector<double> values = noting_missing(codes(column.text, range));
    for (double& value : values) value = value == code ? 1 : 0;
    return values;
  };
  std::vector<double> values = evaluate(
      variable.expression,
      {static_cast<size_t>(range.rows),
       [&](const Node& column) { return noting_missing(numbers(column, range)); }, matches});
  // Rows of weight 0 get here only to be predicted, and may hold anything.
  const int w = data::find_tensor(range.batch.schema, data::weights_name);
  const std::vector<double>& breaks = variable.breaks;
  for (int64_t row = 0; row < range.rows; ++row) {
    double& value = values[row];
    const bool is_valid =
        std::isfinite(value) && (breaks.empty() || (value > breaks[0] && value <= breaks.back()));
    if (is_valid && !is_missing[row]) {
      if (!breaks.empty())
        value = static_cast<double>(std::ranges::lower_bound(breaks, value) - breaks.begin() - 1);
    } else if (is_missing[row] ||
               (w >= 0 && range.block.tensors[w].values.as<double>()[range.first + row] == 0)) {
      value = NAN;
    } else {
      refuse(variable, range, row,
             std::isfinite(value)
                 ? fmt::format("{} lies in no band of {}; a band leaves out its lower end, and "
                               "the ends may be -Inf and Inf",
                               value, variable.name)
                 : fmt::format("{} has no finite value here", variable.name));
    }
  }
  return values;
}

// In hash(), a cell's hash is the same whether its column was read as hashes, as levels or as
// numbers.
std::vector<double> FormulaColumns::buckets(const Variable& variable, const RowRange& range) const {
  std::vector<uint64_t> keys(range.rows);
  std::vector<double> found(range.rows);
  for (const Node* column : columns_in(variable.expression)) {
    const data::Input& input = *index_.at(column->text).input;
    const auto known =
        variable.kind == Variable::Kind::key ? cluster_hashes_.find(&input) : cluster_hashes_.end();
    for (int64_t row = 0; double value : filled(column->text, range)) {
      if (std::isnan(value)) {
        found[row++] = NAN;
        continue;
      }
      if (known != cluster_hashes_.end()) {
        value = known->second.at(static_cast<size_t>(value));
      } else if (input.kind != data::InputKind::hashed) {
        value = input.is_coded() ? data::level_hash(input.levels.at(static_cast<size_t>(value)))
                                 : data::level_hash(value);
      }
      keys[row] = random_bits(keys[row] ^ static_cast<uint64_t>(value), 2);
      ++row;
    }
  }
  const uint64_t count =
      variable.kind == Variable::Kind::key ? uint64_t{1} << 53U : variable.buckets;
  for (int64_t row = 0; row < range.rows; ++row)
    found[row] += static_cast<double>(keys[row] & (count - 1));
  return found;
}

std::vector<double> FormulaColumns::values(const Variable& variable, bool as_codes,
                                           const RowRange& range) const {
  const std::string& name = variable.expression.text;
  if (variable.kind == Variable::Kind::stored) return stored(name, range);
  if (variable.kind == Variable::Kind::hashed || variable.kind == Variable::Kind::key)
    return buckets(variable, range);
  if (variable.kind != Variable::Kind::was_missing)
    return as_codes ? codes(name, range) : computed(variable, range);
  std::vector<double> marks = stored(name, range);
  for (double& mark : marks) mark = std::isnan(mark) ? 1 : 0;
  return marks;
}

}  // namespace glmfeed::design
