#include "design/variable.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/bytes.hpp"
#include "base/text.hpp"
#include "design/expression.hpp"

namespace glmfeed::design {
namespace {

// A call's arguments by their names. Only the first `unnamed` may be given by position.
class Arguments {
 public:
  Arguments(std::string_view formula, const Node& call, std::vector<std::string_view> names,
            size_t unnamed = 2)
      : formula_(formula), call_(call), names_(std::move(names)), given_(names_.size()) {
    for (size_t position = 0; const Node& part : call.parts) {
      const size_t i =
          part.tag.empty() ? position++ : std::ranges::find(names_, part.tag) - names_.begin();
      if (position > unnamed && position <= names_.size())
        refuse(part, fmt::format("this needs a name, such as {}=", names_.back()));
      if (i >= names_.size() && !part.tag.empty()) {
        refuse(part,
               fmt::format("{} has no argument {}; it takes {}", call.text, in_quotes(part.tag),
                           fmt::join(std::span(names_).subspan(unnamed == 3 ? 3 : 1), ", ")));
      }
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
    return count(i, get(i), least, most);
  }
  [[nodiscard]] int64_t count(size_t i, const Node& node, int64_t least, int64_t most) const {
    if (node.kind != Node::Kind::number || node.value != std::floor(node.value) ||
        node.value < static_cast<double>(least) || node.value > static_cast<double>(most)) {
      refuse(node, fmt::format("{} must be a whole number from {} to {}", names_[i], least, most));
    }
    return static_cast<int64_t>(node.value);
  }

  [[nodiscard]] double number(size_t i, const Node& node) const {
    const double value = constant_value(formula_, node).value_or(NAN);
    if (!(std::isfinite(value) && value >= 0))
      refuse(node, fmt::format("{} must be a number, and not negative", names_[i]));
    return value;
  }

  // One direction's value of an argument, which gives one for all or a list with one for each.
  [[nodiscard]] const Node* find_for(size_t i, size_t direction, size_t directions) const {
    const Node* node = find(i);
    if (node == nullptr || node->kind != Node::Kind::list) return node;
    if (node->parts.size() != directions)
      refuse(*node, fmt::format("{} takes one value, or one for each direction", names_[i]));
    return &node->parts[direction];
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

void read_random(const Arguments& arguments, Variable& variable) {
  variable.kind = Variable::Kind::random;
  variable.expression = arguments.get(0);
  if (!variable.is_column())
    arguments.refuse(variable.expression, "re takes a column's name; cross two as re(a):re(b)");
  if (const Node* penalty = arguments.find(1)) variable.penalty = arguments.number(1, *penalty);
}

void read_hash(const Arguments& arguments, Variable& variable) {
  variable.kind = Variable::Kind::hashed;
  const Node& key = variable.expression = arguments.get(0);
  for (const Node& part : key.joins(":") ? std::span(key.parts) : std::span(&key, 1)) {
    if (part.kind != Node::Kind::column)
      arguments.refuse(part, "hash takes columns' names, joined by :");
  }
  const int64_t bits = arguments.find(1) == nullptr ? 20 : arguments.count(1, 1, max_hash_bits);
  variable.buckets = 1 << bits;
}

int monotone_direction(const Arguments& arguments, const Node& word) {
  if (word.kind != Node::Kind::word || (word.text != "increasing" && word.text != "decreasing"))
    arguments.refuse(word, "monotone is 'increasing' or 'decreasing', in quotes");
  return word.text == "increasing" ? 1 : -1;
}

// Throws at mgcv's sp=, fx= and bs=, and names what replaces them.
void refuse_mgcv_arguments(std::string_view formula, const Node& call) {
  for (const Node& part : call.parts) {
    if (part.tag == "sp" || part.tag == "fx")
      throw formula_error(formula, part.begin, "penalty= fixes a smooth's penalty, and 0 is none");
    if (part.tag != "bs") continue;
    throw formula_error(formula, part.begin,
                        "there is no bs=: a smooth is mgcv's 'cr', or with period= its 'cc', and a "
                        "random effect is re(g)");
  }
}

Variable as_written(std::string_view formula, const Node& node) {
  Variable variable{.name = as_utf8(formula.substr(node.begin, node.end - node.begin)),
                    .expression = node};
  std::erase(variable.name, '`');
  return variable;
}

}  // namespace

std::vector<Variable> Variable::of_smooth(std::string_view formula, const Node& call) {
  enum Argument : size_t { by = 3, monotone, penalty, period, k };
  refuse_mgcv_arguments(formula, call);
  const Arguments arguments(formula, call,
                            {"x", "y", "z", "by", "monotone", "penalty", "period", "k"}, 3);
  const bool is_tensor = call.calls("te");
  const size_t directions = !is_tensor ? 1 : arguments.find(2) == nullptr ? 2 : 3;
  if (!is_tensor && arguments.find(1) != nullptr)
    arguments.refuse(arguments.get(1), "s takes one number, and te two or three; knots are k=");
  std::vector<Variable> all;
  for (size_t i = 0; i < directions; ++i) {
    Variable& own = all.emplace_back(as_written(formula, call));
    own.kind = Kind::smooth;
    check_expression(formula, own.expression = arguments.get(i));
    if (const Node* node = arguments.find_for(period, i, directions))
      own.period = arguments.number(period, *node);
    if (const Node* node = arguments.find_for(penalty, i, directions))
      own.penalty = arguments.number(penalty, *node);
    own.size = is_tensor ? 5 : 10;
    if (const Node* node = arguments.find_for(k, i, directions))
      own.size = arguments.count(k, *node, own.period > 0 ? 4 : 3, max_spline_features);
    if (const Node* word = arguments.find(monotone)) {
      own.direction = monotone_direction(arguments, *word);
      if (is_tensor || own.period > 0)
        arguments.refuse(*word, "only an s without a period can be monotone");
    }
  }
  if (const Node* node = arguments.find(by)) {
    const Variable& own = all.emplace_back(of(formula, *node));
    if (own.is_curve() || own.kind == Kind::random)
      arguments.refuse(*node, "by takes a category or a number");
  }
  return all;
}

Variable Variable::of(std::string_view formula, const Node& node) {
  Variable variable = as_written(formula, node);
  if (node.calls("hash")) {
    read_hash({formula, node, {"x", "bits"}}, variable);
    return variable;
  }
  if (node.calls("C") || node.calls("factor") || node.calls("as.factor")) {
    read_category({formula, node, {"x", "base", "min_count"}}, variable);
  } else if (node.calls("re")) {
    read_random({formula, node, {"x", "penalty"}, 1}, variable);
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
