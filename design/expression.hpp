// The arithmetic inside a formula's terms: which is allowed, and its value in each row.
#pragma once

#include <functional>

#include "design/formula_syntax.hpp"

namespace glmfeed::design {

// Throws unless the node is arithmetic that reads some column.
void check_expression(std::string_view formula, const Node& node);

// Whether its value is true or false, which is 1 or 0.
bool is_condition(const Node& node);

// The columns that it compares with a word.
std::vector<const Node*> compared_columns(const Node& node);

struct ExpressionInputs {
  size_t rows = 0;
  std::function<std::vector<double>(const Node& column)> numbers;
  // 1 where the column has that level, and otherwise 0.
  std::function<std::vector<double>(const Node& column, const Node& word)> matches;
};

// The node must have passed the check. A comparison with NaN gives NaN.
std::vector<double> evaluate(const Node& node, const ExpressionInputs& inputs);

// The value of arithmetic on numbers and `pi`. Nothing for any other node.
std::optional<double> constant_value(std::string_view formula, const Node& node);

// The slope of an expression that is a straight line in its one column. Otherwise 0.
double constant_slope(const Node& node);

}  // namespace glmfeed::design
