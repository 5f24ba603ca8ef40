#include "design/variable.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/bytes.hpp"
#include "base/text.hpp"
#include "design/expression.hpp"

namespace glmfeed::design {
namespace {

// A call's arguments by their names. The first is always the value, and must be given.
class Arguments {
 public:
  Arguments(std::string_view formula, const Node& call, std::vector<std::string_view> names)
      : formula_(formula), call_(call), names_(std::move(names)), given_(names_.size()) {
    for (size_t position = 0; const Node& part : call.parts) {
      const size_t i =
          part.tag.empty() ? position++ : std::ranges::find(names_, part.tag) - names_.begin();
      if (i >= names_.size() || given_[i] != nullptr)
        refuse(part, fmt::format("{} takes each of {} once", call.text, fmt::join(names_, ", ")));
      given_[i] = &part;
    }
  }

  [[noreturn]] void refuse(const Node& node, std::string_view fault) const {
    throw formula_error(formula_, node.begin, fault);
  }

  [[nodiscard]] const Node* find(size_t i) const { return given_[i]; }
  [[nodiscard]] const Node& get(size_t i) const {
    if (given_[i] == nullptr) refuse(call_, fmt::format("{} needs {}", call_.text, names_[i]));
    return *given_[i];
  }

  [[nodiscard]] int64_t count(size_t i, int64_t least, int64_t most) const {
    const Node& node = get(i);
    if (node.kind != Node::Kind::number || node.value != std::floor(node.value) ||
        node.value < static_cast<double>(least) || node.value > static_cast<double>(most)) {
      refuse(node, fmt::format("{} must be a whole number from {} to {}", names_[i], least, most));
    }
    return static_cast<int64_t>(node.value);
  }

 private:
  std::string_view formula_;
  const Node& call_;
  std::vector<std::string_view> names_;
  std::vector<const Node*> given_;
};

// A number with any sign.
std::optional<double> signed_number(const Node& node) {
  if (node.kind == Node::Kind::number) return node.value;
  if (node.kind == Node::Kind::column && node.text == "inf") return HUGE_VAL;
  if (node.kind != Node::Kind::prefix || node.text == "!") return std::nullopt;
  const std::optional<double> size = signed_number(node.parts[0]);
  return size && node.text == "-" ? -*size : size;
}

void read_category(const Arguments& arguments, Variable& variable) {
  variable.kind = Variable::Kind::category;
  variable.expression = arguments.get(0);
  variable.name = variable.expression.text;
  if (!variable.is_column()) arguments.refuse(variable.expression, "C takes a column's name");
  if (arguments.find(2) != nullptr) variable.min_count = arguments.count(2, 1, max_count);
  const Node* base = arguments.find(1);
  if (base == nullptr) return;
  const std::optional<double> number = signed_number(*base);
  if (!number && base->kind != Node::Kind::word)
    arguments.refuse(*base, "base is a level in quotes, or a number");
  variable.base = {Node::Kind::word, number ? fmt::format("{}", *number) : base->text, 0,
                   base->begin};
}

void read_bands(const Arguments& arguments, Variable& variable) {
  variable.kind = Variable::Kind::bands;
  variable.expression = arguments.get(0);
  const Node& list = arguments.get(1);
  if (list.kind != Node::Kind::list || list.parts.size() < 3)
    arguments.refuse(list, "breaks is a list of three or more numbers, such as [17, 25, 60]");
  for (const Node& part : list.parts) {
    const std::optional<double> value = signed_number(part);
    if (!value || (!variable.breaks.empty() && *value <= variable.breaks.back()))
      arguments.refuse(part, "each break must be a number above the one before");
    variable.breaks.push_back(value.value_or(0));
  }
}

}  // namespace

Variable Variable::of(std::string_view formula, const Node& node) {
  Variable variable{.name = as_utf8(formula.substr(node.begin, node.end - node.begin)),
                    .expression = node};
  std::erase(variable.name, '`');
  if (node.calls("C") || node.calls("factor")) {
    read_category({formula, node, {"x", "base", "min_count"}}, variable);
  } else if (node.calls("cut")) {
    read_bands({formula, node, {"x", "breaks"}}, variable);
  } else if (node.calls("poly")) {
    const Arguments arguments(formula, node, {"x", "degree"});
    variable.kind = Kind::polynomial;
    variable.expression = arguments.get(0);
    variable.size = arguments.count(1, 1, max_degree);
  } else if (node.calls("bs")) {
    const Arguments arguments(formula, node, {"x", "df"});
    variable.kind = Kind::spline;
    variable.expression = arguments.get(0);
    variable.size = arguments.find(1) == nullptr ? 3 : arguments.count(1, 3, max_spline_features);
  }
  check_expression(formula, variable.expression);
  return variable;
}

}  // namespace glmfeed::design
