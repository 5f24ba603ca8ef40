#include "design/formula_statistics.hpp"

#include <algorithm>
#include <map>
#include <numbers>
#include <set>
#include <utility>

#include "base/parallel.hpp"
#include "base/text.hpp"
#include "data/missing_values.hpp"
#include "design/smooth_basis.hpp"

namespace glmfeed::design {
namespace {

// Adds the level if the input lacks it, and returns the level's position.
size_t ensure_level(data::Input& input, std::string_view level) {
  const size_t position = std::ranges::find(input.levels, level) - input.levels.begin();
  if (position == input.levels.size()) input.levels.emplace_back(level);
  return position;
}

// Whether each level is a number of its own.
bool are_distinct_numbers(const std::vector<std::string>& levels) {
  std::set<double> values;
  return std::ranges::all_of(levels, [&](const std::string& level) {
    const std::optional<double> value = data::level_value(level);
    return value && values.insert(*value).second;
  });
}

// The columns that one term reads by their levels, and another as numbers.
std::set<const data::Input*> read_both_ways(const Formula& formula, const InputIndex& index) {
  std::set<const data::Input*> by_levels = index.inputs_of(formula.level_columns());
  std::set<const data::Input*> both;
  for (const auto part : {std::span(formula.variables), std::span(formula.offsets)}) {
    for (const Variable& own : part) {
      if (own.has_levels() || own.kind == Variable::Kind::hashed) continue;
      for (const Node* column : columns_in(own.expression)) {
        const data::Input* input = index.at(column->text).input;
        if (by_levels.erase(input) > 0 && input->role != data::Role::target &&
            are_distinct_numbers(input->levels)) {
          both.insert(input);
        }
      }
    }
  }
  return both;
}

// Whether the values seem to be in another unit than the period, such as radians with 360.
bool suggests_other_unit(double range, double period) {
  const bool is_of_radians = std::abs(period - 2 * std::numbers::pi) < 0.01;
  return range < period / 20 || (is_of_radians && range > 180 && range <= 360);
}

}  // namespace

FormulaStatistics::FormulaStatistics(const data::Catalog& catalog, int64_t threads)
    : catalog_(catalog), threads_(threads) {
  const std::vector<data::Input>& inputs = catalog.manifest().inputs;
  const data::FormulaSpec& spec = catalog.manifest().formula.value();
  if (!spec.text.empty()) formula_ = Formula::parse(spec.text, spec.dot);
  const InputIndex index(inputs);
  both_ways_ = read_both_ways(formula_, index);
  std::map<const data::Input*, int64_t> min_counts;
  for (const Variable& variable : formula_.variables) {
    if (variable.is_curve())
      curves_.push_back({&variable, ValueTally(variable.kind == Variable::Kind::smooth)});
    if (variable.min_count > 0) min_counts[index.at(variable.name).input] = variable.min_count;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t min_count = min_counts[&inputs[i]];
    if (min_count > 0 || (inputs[i].fill && inputs[i].kind != data::InputKind::hashed))
      columns_.push_back({i, min_count, std::vector<int64_t>(inputs[i].levels.size())});
  }
}

void FormulaStatistics::ColumnTally::add(double value) {
  ++(std::isnan(value) ? missing : present);
  if (std::isnan(value)) return;
  sum += value;
  if (level_counts.empty()) return;
  if (!(value >= 0 && value < static_cast<double>(level_counts.size())))
    throw run_error("a producer sent a code that is no level");
  ++level_counts[static_cast<size_t>(value)];
}

void FormulaStatistics::add(data::Batch batch) {
  data::apply_missing_rule(batch, data::Missing::drop, catalog_);
  for_each_index(curves_.size() + columns_.size(), threads_, [&](size_t i) {
    for (int64_t first = 0; const data::Block& block : batch.blocks) {
      const RowRange range{batch, block, 0, first, block.rows};
      i < curves_.size() ? add(range, curves_[i]) : add(range, columns_[i - curves_.size()]);
      first += block.rows;
    }
  });
  rows_ += batch.rows();
}

void FormulaStatistics::add(const RowRange& range, CurveTally& tally) const {
  for (const double value : reader_.values(*tally.variable, /*as_codes=*/false, range)) {
    if (!std::isnan(value)) tally.values.add(value);
  }
}

void FormulaStatistics::add(const RowRange& range, ColumnTally& tally) const {
  const Variable column =
      Variable::of_column(catalog_.manifest().inputs[tally.input].name, Variable::Kind::stored);
  for (const double value : reader_.values(column, /*as_codes=*/true, range)) tally.add(value);
}

void FormulaStatistics::settle(const ColumnTally& tally, data::Input& input) const {
  if (tally.present == 0) {
    throw input_error("{}: column {} is missing in every row, so nothing can fill in for it",
                      catalog_.manifest().files[0].path, in_quotes(input.name));
  }
  if (!input.is_coded()) {
    input.fill = static_cast<double>(tally.sum / static_cast<long double>(tally.present));
    input.marks_missing = tally.missing > 0;
    return;
  }
  if (both_ways_.contains(&catalog_.manifest().inputs[tally.input])) {
    long double sum = 0;
    for (size_t i = 0; i < input.levels.size(); ++i)
      sum += data::level_value(input.levels[i]).value_or(0) *
             static_cast<double>(tally.level_counts[i]);
    input.fill = static_cast<double>(sum / static_cast<long double>(tally.present));
    input.marks_missing = tally.missing > 0;
    if (input.marks_missing) ensure_level(input, data::missing_level);
    return;
  }
  std::vector<std::string> levels = std::exchange(input.levels, {});
  for (size_t i = 0; i < levels.size(); ++i) {
    if (tally.level_counts[i] >= tally.min_count) input.levels.push_back(std::move(levels[i]));
  }
  input.pools_others = input.levels.size() < levels.size();
  if (input.pools_others) ensure_level(input, data::other_level);
  input.fill.reset();
  if (tally.missing > 0) input.fill = static_cast<double>(ensure_level(input, data::missing_level));
}

data::CurveSpec FormulaStatistics::curve_of(CurveTally& tally) {
  const Variable& variable = *tally.variable;
  const bool is_spline = variable.kind == Variable::Kind::spline;
  const bool is_smooth = variable.kind == Variable::Kind::smooth;
  const std::vector<ValueTally::Bin> values = tally.values.bins();
  const int64_t least = is_smooth ? 3 : is_spline ? 2 : variable.size + 1;
  const auto refuse = [&](std::string_view fault) {
    return formula_error(catalog_.manifest().formula.value().text, variable.expression.begin,
                         fmt::format("{} {}", printable(variable.name, 200), fault));
  };
  if (std::ssize(values) < least)
    throw refuse(fmt::format("needs {} distinct values, and has {}", least, values.size()));
  if (suggests_other_unit(values.back().value - values[0].value, variable.period)) {
    warnings_.push_back(
        fmt::format("{}: the values run from {:.4g} to {:.4g}; are they in the unit of the period?",
                    printable(variable.name, 200), values[0].value, values.back().value));
  }
  const int64_t knots =
      variable.period > 0 ? variable.size : std::min(variable.size, std::ssize(values));
  data::CurveSpec curve = is_smooth   ? smooth_over(tally.values, variable, knots)
                          : is_spline ? bsplines_over(values, variable.size)
                                      : polynomial_over(values, variable.size);
  if (!Curve::is_valid(curve)) throw refuse("overflows; rescale its values");
  return curve;
}

// A column that travels as a number keeps a new value for the terms that read it so.
void FormulaStatistics::admit_unseen_levels(std::vector<data::Input>& inputs) const {
  const std::vector<data::Input>& originals = catalog_.manifest().inputs;
  const InputIndex index(originals);
  std::set<const data::Input*> admitting = both_ways_;
  for (const Node* column : formula_.columns_only_in(Variable::Kind::random))
    admitting.insert(index.at(column->text).input);
  for (const data::Input* original : admitting) {
    data::Input& input = inputs[original - originals.data()];
    if (input.role == data::Role::target ||
        std::ranges::count(input.levels, data::unseen_level) > 0)
      continue;
    if (both_ways_.contains(original)) input.kind = data::InputKind::number;
    input.levels.emplace_back(data::unseen_level);
    input.pools_others = true;
  }
}

data::Manifest FormulaStatistics::finish() {
  data::Manifest manifest = catalog_.manifest();
  if (is_needed() && rows_ == 0)
    throw input_error("{}: no row is complete and has weight", manifest.files[0].path);
  for (const ColumnTally& tally : columns_) settle(tally, manifest.inputs[tally.input]);
  for (CurveTally& tally : curves_) manifest.formula.value().curves.push_back(curve_of(tally));
  admit_unseen_levels(manifest.inputs);
  if (!both_ways_.empty()) manifest.lay_out_table();
  return manifest;
}

}  // namespace glmfeed::design
