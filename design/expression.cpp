#include "design/expression.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <span>

#include "base/text.hpp"

namespace glmfeed::design {
namespace {

using Unary = double (*)(double);
using Binary = double (*)(double, double);

double truth_value(bool holds, double a, double b) {
  return std::isnan(a) || std::isnan(b) ? NAN : holds ? 1 : 0;
}

// Parentheses are the function without a name.
const std::map<std::string_view, Unary>& unary_operations() {
  static const std::map<std::string_view, Unary> all{
      {"", [](double x) { return x; }},
      {"I", [](double x) { return x; }},
      {"+", [](double x) { return x; }},
      {"-", [](double x) { return -x; }},
      {"!", [](double x) { return truth_value(x == 0, x, x); }},
      {"log", [](double x) { return std::log(x); }},
      {"log1p", [](double x) { return std::log1p(x); }},
      {"exp", [](double x) { return std::exp(x); }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"abs", [](double x) { return std::abs(x); }}};
  return all;
}

const std::map<std::string_view, Binary>& binary_operations() {
  static const std::map<std::string_view, Binary> all{
      {"+", [](double a, double b) { return a + b; }},
      {"-", [](double a, double b) { return a - b; }},
      {"*", [](double a, double b) { return a * b; }},
      {"/", [](double a, double b) { return a / b; }},
      {"^", [](double a, double b) { return b == 2 ? a * a : std::pow(a, b); }},
      {"<", [](double a, double b) { return truth_value(a < b, a, b); }},
      {">", [](double a, double b) { return truth_value(a > b, a, b); }},
      {"<=", [](double a, double b) { return truth_value(a <= b, a, b); }},
      {">=", [](double a, double b) { return truth_value(a >= b, a, b); }},
      {"==", [](double a, double b) { return truth_value(a == b, a, b); }},
      {"!=", [](double a, double b) { return truth_value(a != b, a, b); }},
      {"&", [](double a, double b) { return truth_value(a != 0 && b != 0, a, b); }},
      {"|", [](double a, double b) { return truth_value(a != 0 || b != 0, a, b); }}};
  return all;
}

// The column and the word of `column == "word"` or `!=`, in either order.
std::optional<std::pair<const Node*, const Node*>> level_test(const Node& node) {
  if (node.kind != Node::Kind::chain || (node.parts[1].tag != "==" && node.parts[1].tag != "!="))
    return std::nullopt;
  for (const size_t side : {0, 1}) {
    const Node& column = node.parts[side];
    const Node& word = node.parts[1 - side];
    if (column.kind == Node::Kind::column && word.kind == Node::Kind::word)
      return std::pair{&column, &word};
  }
  return std::nullopt;
}

std::optional<std::string> fault_of(const Node& node) {
  switch (node.kind) {
    case Node::Kind::column:
    case Node::Kind::number:
    case Node::Kind::prefix:
      return std::nullopt;
    case Node::Kind::word:
      return "a word in quotes is a level, as in I(region == 'north'); a column's name goes in "
             "`backticks`";
    case Node::Kind::dot:
    case Node::Kind::list:
      return "expected arithmetic on columns";
    case Node::Kind::chain:
      return node.joins(":") ? std::optional("an interaction is no arithmetic; multiply with *")
                             : std::nullopt;
    case Node::Kind::call:
      break;
  }
  if (!unary_operations().contains(node.text)) {
    return fmt::format(
        "{} is no function that can stand here; arithmetic has log, log1p, exp, sqrt, abs and I, "
        "and a whole term may also be C, cut, poly, bs, s, te, re, hash or offset",
        in_quotes(node.text));
  }
  if (node.parts.size() == 1 && node.parts[0].tag.empty()) return std::nullopt;
  return fmt::format("{} takes one value", node.text);
}

void check_parts(std::string_view formula, const Node& node) {
  if (const auto fault = fault_of(node)) throw formula_error(formula, node.begin, *fault);
  if (level_test(node)) return;
  for (const Node& part : node.parts) check_parts(formula, part);
}

}  // namespace

void check_expression(std::string_view formula, const Node& node) {
  check_parts(formula, node);
  if (columns_in(node).empty()) throw formula_error(formula, node.begin, "this reads no column");
}

bool is_condition(const Node& node) {
  if (node.calls("") || node.calls("I")) return is_condition(node.parts[0]);
  if (node.kind == Node::Kind::prefix) return node.text == "!";
  return node.kind == Node::Kind::chain && !node.joins("+-*/^");
}

std::vector<const Node*> compared_columns(const Node& node) {
  if (const auto test = level_test(node)) return {test->first};
  std::vector<const Node*> found;
  for (const Node& part : node.parts)
    std::ranges::copy(compared_columns(part), std::back_inserter(found));
  return found;
}

std::vector<double> evaluate(const Node& node, const ExpressionInputs& inputs) {
  if (node.kind == Node::Kind::column) return inputs.numbers(node);
  std::vector<double> values;
  if (node.kind == Node::Kind::number) {
    values.assign(inputs.rows, node.value);
  } else if (const auto test = level_test(node)) {
    values = inputs.matches(*test->first, *test->second);
    if (node.parts[1].tag == "!=")
      std::ranges::transform(values, values.begin(), unary_operations().at("!"));
  } else if (node.kind == Node::Kind::chain) {
    values = evaluate(node.parts[0], inputs);
    for (const Node& part : std::span(node.parts).subspan(1)) {
      std::ranges::transform(values, evaluate(part, inputs), values.begin(),
                             binary_operations().at(part.tag));
    }
  } else {
    values = evaluate(node.parts[0], inputs);
    std::ranges::transform(values, values.begin(), unary_operations().at(node.text));
  }
  return values;
}

std::optional<double> constant_value(std::string_view formula, const Node& node) {
  const auto is_pi = [](const Node* column) { return column->text == "pi"; };
  if (fault_of(node) || !std::ranges::all_of(columns_in(node), is_pi) ||
      !compared_columns(node).empty())
    return std::nullopt;
  check_parts(formula, node);
  return evaluate(node, {1, [](const Node& /*pi*/) { return std::vector{std::numbers::pi}; }})[0];
}

double constant_slope(const Node& node) {
  if (columns_in(node).size() != 1 || !compared_columns(node).empty()) return 0;
  const std::vector<double> places{0, 1, -1000, 1000};
  const std::vector<double> values =
      evaluate(node, {places.size(), [&](const Node& /*column*/) { return std::vector(places); }});
  const double slope = values[1] - values[0];
  const auto is_on_line = [&](size_t i) {
    return std::abs(values[i] - values[0] - slope * places[i]) <= 1e-6 * std::abs(slope);
  };
  return is_on_line(2) && is_on_line(3) ? slope : 0;
}

}  // namespace glmfeed::design
