#include "design/bound_formula.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "design/expression.hpp"

namespace glmfeed::design {
namespace {

// R's rule: a category loses its base level if the rest of its term is part of an earlier one.
bool has_margin(const Formula& formula, size_t t, size_t variable) {
  std::vector<size_t> rest = formula.terms[t];
  std::erase(rest, variable);
  return rest.empty() ||
         std::ranges::any_of(std::span(formula.terms).first(t), [&](const auto& earlier) {
           return std::ranges::includes(earlier, rest) &&
                  !formula.has(Variable::Kind::random, earlier);
         });
}

bool has_number_levels(const data::Input& input) {
  return std::ranges::all_of(
      input.levels, [](const std::string& level) { return data::level_value(level).has_value(); });
}

Curve curve_for(const Variable& variable, const std::vector<data::CurveSpec>& all, size_t i) {
  if (i < all.size() && Curve::is_valid(all[i])) {
    const data::CurveSpec& spec = all[i];
    const int64_t knots = std::ssize(spec.knots);
    const bool is_smooth = variable.kind == Variable::Kind::smooth;
    Curve curve(spec);
    if (is_smooth ? knots >= 3 && knots <= variable.size &&
                        std::ssize(spec.means) == knots - (spec.is_cyclic ? 1 : 0)
                  : curve.size() == variable.size && spec.means.empty()) {
      return curve;
    }
  }
  throw input_error("the curve of {} is damaged", printable(variable.name, 200));
}

// The formula of a model that is stated without one.
Formula term_for_each_feature(const std::vector<data::Input>& inputs) {
  Formula formula;
  for (const data::Input& input : inputs) {
    if (input.role != data::Role::feature) continue;
    formula.terms.push_back({formula.variables.size()});
    formula.variables.push_back(Variable::of_column(input.name));
  }
  return formula;
}

[[noreturn]] void refuse_size(const std::string& term, double features, bool may_be_nested) {
  throw input_error(
      "[[formula]]: {} brings the features to {:.0f}, and the limit is {}{}", printable(term, 200),
      features, max_formula_features,
      may_be_nested ? "; if one category lies within the other, name the inner one alone" : "");
}

}  // namespace

std::string BoundFormula::Factor::label(int32_t position) const {
  const int32_t code = position == 0 ? base : position <= base ? position - 1 : position;
  if (coded != nullptr) return coded->levels[code];
  if (variable.buckets > 0) return std::to_string(code);
  if (variable.breaks.empty()) return code == 0 ? "false" : "true";
  return fmt::format("({},{}]", variable.breaks[code], variable.breaks[code + 1]);
}

BoundFormula::BoundFormula(const data::FormulaSpec& spec, const std::vector<data::Input>& inputs,
                           bool keep_all_levels)
    : spec_(spec), inputs_(inputs) {
  Formula formula =
      spec.text.empty() ? term_for_each_feature(inputs) : Formula::parse(spec.text, spec.dot);
  if (!spec.text.empty() && !spec.allows_intercept) formula.has_intercept = false;
  absorbs_ = !formula.absorbed.empty();
  bind_variables(formula);
  add_terms(formula, keep_all_levels);
  add_filters(formula);
  for (const data::Input& input : inputs) {
    if (!input.marks_missing) continue;
    Variable mark = Variable::of_column(input.name, Variable::Kind::was_missing);
    mark.name += fmt::format("={}", data::missing_level);
    add_term({add_factor(std::move(mark))}, {false});
  }
  for (const std::vector<size_t>& term : formula.absorbed)
    add_term(term, std::vector(term.size(), true));
  add_responses(formula);
  add_clusters();
  for (Column& column : columns_)
    column.input.is_covariate = !inputs.empty() && inputs[0].is_covariate;
}

// A covariate that the formula does not read is a feature of a stimulus filter.
void BoundFormula::add_filters(const Formula& formula) {
  const std::set<const data::Input*> read = index_.inputs_of(formula.term_columns());
  for (const data::Input& input : inputs_) {
    if (input.is_covariate && !read.contains(&input))
      add_term({add_factor(Variable::of_column(input.name, Variable::Kind::stored))}, {false});
  }
}

size_t BoundFormula::add_factor(Variable variable) {
  for (const Node* column : columns_in(variable.expression))
    static_cast<void>(index_.at(column->text));
  factors_.push_back({std::move(variable)});
  return factors_.size() - 1;
}

void BoundFormula::bind_variables(const Formula& formula) {
  // As in R, C(year) leaves a plain `year` in another term a number.
  const std::set<const data::Input*> declared = index_.inputs_of(formula.level_columns());
  const auto is_category = [&](const data::Input& input) {
    return input.is_coded() && !(declared.contains(&input) && has_number_levels(input));
  };
  size_t curves = 0;
  for (const Variable& variable : formula.variables) {
    Factor& factor = factors_[add_factor(variable)];
    const data::Input* input =
        variable.is_column() ? index_.at(variable.expression.text).input : nullptr;
    if (variable.is_curve()) {
      factor.curve = curve_for(variable, spec_.curves, curves++);
    } else if (variable.kind == Variable::Kind::hashed) {
      factor.levels = variable.buckets;
    } else if (variable.kind == Variable::Kind::bands) {
      factor.levels = static_cast<int32_t>(variable.breaks.size() - 1);
    } else if (input == nullptr) {
      factor.levels = is_condition(variable.expression) ? 2 : 0;
    } else if (variable.has_levels() || is_category(*input)) {
      bind_levels(factor, *input);
    } else if (input->kind == data::InputKind::truth && !input->fill && !spec_.text.empty()) {
      factor.levels = 2;
    }
  }
}

void BoundFormula::bind_levels(Factor& factor, const data::Input& input) const {
  if (input.levels.empty())
    throw input_error("column \"{}\" has no level", printable(input.name, 200));
  factor.coded = &input;
  const bool takes_unseen = input.pools_others && input.levels.back() == data::unseen_level;
  factor.levels = static_cast<int32_t>(input.levels.size()) - (takes_unseen ? 1 : 0);
  if (const auto& base = factor.variable.base) factor.base = find_level(spec_.text, input, *base);
}

void BoundFormula::add_terms(const Formula& formula, bool keep_all_levels) {
  // Without an intercept, the first category keeps its base level.
  bool lacks_constant = !formula.has_intercept;
  for (size_t t = 0; t < formula.terms.size(); ++t) {
    std::vector<bool> keeps_base;
    const bool is_penalized = formula.has(Variable::Kind::smooth, formula.terms[t]) ||
                              formula.has(Variable::Kind::random, formula.terms[t]);
    for (const size_t v : formula.terms[t]) {
      if (is_penalized || factors_[v].variable.buckets > 0) {
        keeps_base.push_back(true);
        continue;
      }
      keeps_base.push_back(
          factors_[v].levels > 0 &&
          (std::exchange(lacks_constant, false) || keep_all_levels || !has_margin(formula, t, v)));
    }
    add_term(formula.terms[t], keeps_base);
  }
}

double BoundFormula::count_cells(const Column& column) const {
  if (column.cells != nullptr) return static_cast<double>(column.cells->size());
  double cells = 1;
  for (const auto [f, skipped] : column.categories) cells *= factors_[f].levels - skipped;
  return cells;
}

void BoundFormula::list_cells(BoundTerm& term) {
  static const std::vector<int64_t> none;
  const double all = count_cells(term.coded);
  if (all > 0x1p62)
    throw input_error("[[formula]]: {} crosses too many levels", printable(term.name, 200));
  const size_t i = listed_terms_++;
  const std::vector<int64_t>& cells = i < spec_.cells.size() ? spec_.cells[i] : none;
  if (!cells.empty() && (cells[0] < 0 || static_cast<double>(cells.back()) > all ||
                         std::ranges::adjacent_find(cells, std::greater_equal()) != cells.end())) {
    throw input_error("the cells of {} are damaged", printable(term.name, 200));
  }
  term.coded.cells = &cells;
}

void BoundFormula::add_term(std::vector<size_t> factors, const std::vector<bool>& keeps_base) {
  BoundTerm& term = terms_.emplace_back(BoundTerm{.factors = std::move(factors)});
  Column& coded = term.coded;
  std::vector<size_t> numbers;
  std::vector<size_t> curves;
  double width = 1;
  for (size_t i = 0; i < term.factors.size(); ++i) {
    const size_t f = term.factors[i];
    const Factor& factor = factors_[f];
    if (i == 0 || !is_smooth(term)) term.name += (i == 0 ? "" : ":") + factor.variable.name;
    coded.is_random = coded.is_random || factor.variable.kind == Variable::Kind::random;
    coded.is_absorbed = factor.variable.kind == Variable::Kind::absorbed;
    if (factor.levels > 0) {
      coded.categories.push_back({f, keeps_base[i] ? 0 : 1});
    } else {
      width *= static_cast<double>(factor.size());
      (factor.curve ? curves : numbers).push_back(f);
    }
  }
  const bool is_crossed = coded.categories.size() > 1;
  const bool is_effect = coded.is_random || coded.is_absorbed;
  if (is_effect && is_crossed) list_cells(term);
  const double cells = count_cells(coded);
  if (!coded.is_absorbed && (features_ += width * std::max(1.0, cells)) > max_formula_features) {
    refuse_size(term.name, features_, is_crossed && !coded.is_random);
  }
  if (!numbers.empty()) columns_.push_back({{term.name}, std::move(numbers)});
  for (const size_t f : curves) columns_.push_back({{term.name}, {f}});
  if (coded.categories.empty()) return;
  coded.input.name = term.name;
  coded.cell_count = static_cast<int64_t>(cells);
  if (terms_.size() <= spec_.unfitted.size()) coded.unfitted = spec_.unfitted[terms_.size() - 1];
  // Beside absorbed terms, a category is solved for like numbers. Where the two repeat each other,
  // the category's features are then the ones that are dropped.
  if (coded.categories.size() == term.factors.size() && (!absorbs_ || is_effect))
    coded.input.kind = data::InputKind::category;
  columns_.push_back(coded);
}

int64_t BoundFormula::cell_of(const Column& column, const Values& values, int64_t row) const {
  int64_t cell = 0;
  int64_t stride = 1;
  int64_t exception = 0;
  for (const auto [f, skipped] : column.categories) {
    if (std::isnan(values[f][row])) return missing_cell;
    const Factor& factor = factors_[f];
    const auto code = static_cast<int32_t>(values[f][row]);
    const int32_t position = factor.position_of(code) - skipped;
    if (position < 0) exception = std::min(exception, base_cell);
    if (code >= factor.levels) exception = unseen_cell;
    cell += stride * position;
    stride *= factor.levels - skipped;
  }
  return exception < 0 ? exception : cell;
}

void BoundFormula::add_clusters() {
  for (data::Role role = data::Role::cluster; const auto& names : spec_.clusters) {
    if (names.empty()) throw run_error("a way of clustering has no column");
    Variable key{Variable::Kind::key, fmt::format("{}", fmt::join(names, ":")), {Node::Kind::list}};
    for (const std::string& name : names) key.expression.parts.push_back({.text = name});
    const data::Input input{key.name, std::exchange(role, data::Role::second_cluster)};
    columns_.push_back({input, {add_factor(std::move(key))}});
  }
}

// Adds the target, which new data may lack, and then the weight, offsets and other row roles.
void BoundFormula::add_responses(const Formula& formula) {
  const auto add_stored = [&](const data::Input& input, data::Role role) {
    const size_t f = add_factor(Variable::of_column(input.name, Variable::Kind::stored));
    columns_.push_back({{input.name, role, input.kind, input.levels}, {f}});
  };
  const auto is_there = [&](const Node* column) { return index_.find(column->text) != nullptr; };
  if (formula.target && std::ranges::all_of(formula.target_columns(), is_there)) {
    if (formula.target->is_column()) {
      add_stored(*index_.at(formula.target->name).input, data::Role::target);
    } else {
      columns_.push_back(
          {{formula.target->name, data::Role::target}, {add_factor(*formula.target)}});
    }
  }
  Column offset{{"", data::Role::offset}};
  for (const Variable& variable : formula.offsets) offset.numbers.push_back(add_factor(variable));
  for (const data::Input& input : inputs_) {
    if (data::is_cluster(input.role)) continue;
    if (input.role == data::Role::offset) {
      offset.numbers.push_back(add_factor(Variable::of_column(input.name, Variable::Kind::stored)));
    } else if (input.role > data::Role::target ||
               (input.role == data::Role::target && !formula.target)) {
      add_stored(input, input.role);
    }
  }
  for (const size_t f : offset.numbers)
    offset.input.name += (f == offset.numbers[0] ? "" : " + ") + factors_[f].variable.name;
  if (!offset.numbers.empty()) columns_.push_back(std::move(offset));
}

// `cell` counts the crossed levels that have features, and `value` the products of the curves.
std::string BoundFormula::feature_name(const BoundTerm& term, int64_t cell, int64_t value) const {
  std::string name;
  if (term.coded.cells != nullptr) cell = (*term.coded.cells)[cell];
  auto crossed = term.coded.categories.begin();
  for (const size_t f : term.factors) {
    const Factor& factor = factors_[f];
    if (is_smooth(term) && factor.levels == 0) {
      if (name.empty()) name = fmt::format("{}[{}]", term.name, value);
      continue;
    }
    name += (f == term.factors[0] ? "" : ":") + factor.variable.name;
    if (factor.curve) {
      name += fmt::format("[{}]", value % factor.size());
      value /= factor.size();
    } else if (factor.levels > 0) {
      const int32_t skipped = crossed++->skipped;
      const int64_t count = factor.levels - skipped;
      const bool is_plain_condition =
          skipped == 1 && factor.coded == nullptr && factor.variable.breaks.empty();
      if (!is_plain_condition)
        name += "=" + factor.label(static_cast<int32_t>(cell % count) + skipped);
      cell /= count;
    }
  }
  return name;
}

// As in mgcv, a smooth that multiplies a number keeps its constant.
void BoundFormula::complete_smooth(const BoundTerm& bound, Term& term) const {
  term.direction = factors_[bound.factors[0]].variable.direction;
  for (size_t i = 0; i < term.curves.size(); ++i)
    term.penalties.push_back(factors_[bound.factors[i]].variable.penalty);
  if (term.has_multiplier) return;
  term.means = means_of_products(term.curves);
  --term.width;
}

void BoundFormula::name_features(const BoundTerm& bound, Term& term) const {
  for (int64_t j = 0; j < bound.coded.cell_count * term.width; ++j)
    term.feature_names.push_back(feature_name(bound, j / term.width, j % term.width));
  term.feature_names.resize(term.size, fmt::format("{}={}", term.name, data::unseen_level));
  if (!term.is_category() || term.baseline() == 0 || term.is_random) return;
  term.baseline_name = bound.factors.size() == 1
                           ? bound.name + "=" + factors_[bound.factors[0]].label(0)
                           : "the base levels of " + bound.name;
}

Term BoundFormula::term_of(const BoundTerm& bound) const {
  const Column& coded = bound.coded;
  Term term{.name = bound.name, .is_random = coded.is_random, .is_absorbed = coded.is_absorbed};
  for (const size_t f : bound.factors) {
    const Factor& factor = factors_[f];
    const Node& node = factor.variable.expression;
    if (factor.curve) {
      term.curves.push_back(*factor.curve);
      term.curve_names.push_back(
          node.kind == Node::Kind::column
              ? node.text
              : as_utf8(spec_.text.substr(node.begin, node.end - node.begin)));
    }
    term.width *= factor.size();
    if (factor.variable.kind == Variable::Kind::random) term.penalties = {factor.variable.penalty};
    term.is_hashed = term.is_hashed || factor.variable.buckets > 0;
    term.has_multiplier = term.has_multiplier || (!factor.curve && factor.levels == 0);
  }
  if (is_smooth(bound)) complete_smooth(bound, term);
  const int64_t cells = coded.cell_count + (has_average_cell(coded) ? 1 : 0);
  if (!coded.categories.empty())
    term.levels = static_cast<int32_t>(cells) + (coded.has_baseline() ? 1 : 0);
  term.kind = coded.input.is_coded()                    ? TermKind::category
              : !term.curves.empty() || term.levels > 0 ? TermKind::product
                                                        : TermKind::numbers;
  term.size = cells * term.width;
  if (term.is_absorbed) return term;
  term.group_size = term.size;
  name_features(bound, term);
  return term;
}

std::vector<std::string> BoundFormula::level_labels(size_t term) const {
  const Column& coded = terms_.at(term).coded;
  std::vector<std::string> labels;
  if (coded.has_baseline()) {
    labels.emplace_back(coded.is_random ? data::unseen_level
                        : coded.categories.size() > 1
                            ? "(base)"
                            : factors_[coded.categories[0].factor].label(0));
  }
  for (int64_t i = 0; i < coded.cell_count; ++i) {
    std::string& label = labels.emplace_back();
    for (int64_t cell = coded.cells != nullptr ? (*coded.cells)[i] : i;
         const auto [f, skipped] : coded.categories) {
      const int64_t count = factors_[f].levels - skipped;
      if (f != coded.categories[0].factor) label += ':';
      label += factors_[f].label(static_cast<int32_t>(cell % count) + skipped);
      cell /= count;
    }
  }
  if (has_average_cell(coded)) labels.emplace_back(data::unseen_level);
  return labels;
}

std::vector<Term> BoundFormula::terms() const {
  std::vector<Term> all;
  all.reserve(terms_.size());
  for (const BoundTerm& bound : terms_) all.push_back(term_of(bound));
  return all;
}

bool reads_column(const data::FormulaSpec& spec, const std::string& name) {
  if (spec.text.empty()) return false;
  const Formula formula = Formula::parse(spec.text, spec.dot);
  return is_among(name, formula.term_columns()) || is_among(name, formula.offset_columns()) ||
         is_among(name, formula.target_columns());
}

void apply_formula(data::Manifest& manifest) {
  const BoundFormula formula(manifest.formula.value(), manifest.inputs, manifest.keep_all_levels);
  manifest.derived_inputs.clear();
  for (const BoundFormula::Column& column : formula.columns())
    manifest.derived_inputs.push_back(column.input);
  manifest.lay_out_table();
}

}  // namespace glmfeed::design
