#include "design/formula.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "design/expression.hpp"

namespace glmfeed::design {
namespace {

using Interaction = std::vector<size_t>;

// A set that keeps the order in which its members came.
struct Interactions {
  void add(const Interaction& term) {
    if (members.insert(term).second) list.push_back(term);
  }

  std::vector<Interaction> list;
  std::set<Interaction> members;
};

Interaction crossed(const Interaction& a, const Interaction& b) {
  Interaction both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

// Wilkinson and Rogers's operators. A `sign` is 1 where a part is added, -1 where it is taken
// away, and 0 within an interaction.
class TermAlgebra {
 public:
  TermAlgebra(std::string_view text, const std::vector<std::string>& dot, Formula& formula)
      : text_(text), dot_(dot), formula_(formula) {}

  Interactions expand(const Node& node, int sign) {
    if (node.calls("")) return expand(node.parts[0], sign);
    if (node.joins("+-")) return sum(node, sign);
    if (node.joins("*/:")) return product(node);
    if (node.joins("^")) return power(node);
    if (node.kind == Node::Kind::prefix && node.text != "!") {
      if (node.text == "+") return expand(node.parts[0], sign);
      expand(node.parts[0], -sign);
      return {};
    }
    Interactions own;
    if (node.kind == Node::Kind::number) {
      if (sign == 0 || (node.value != 0 && node.value != 1))
        refuse(node, "a number is no term, apart from + 0 or - 1; arithmetic goes in I(...)");
      formula_.has_intercept = (node.value == 1) == (sign > 0);
    } else if (node.calls("offset")) {
      add_offset(node, sign);
    } else if (node.calls("s") || node.calls("te")) {
      own.add(smooth_term(node, sign));
    } else if (node.kind == Node::Kind::dot) {
      formula_.has_dot = true;
      for (const std::string& name : dot_) {
        const Node column{.text = name, .begin = node.begin};
        add(own, {position_of(column, {.name = name, .expression = column})}, node);
      }
    } else if (node.joins("|")) {
      refuse(node.parts[1],
             node.parts[0].kind == Node::Kind::number
                 ? "a random intercept is written re(g)"
                 : "| stands once, outside all parentheses, before the absorbed columns");
    } else if (node.kind == Node::Kind::chain || node.kind == Node::Kind::prefix) {
      refuse(node, "a condition goes in I(...)");
    } else {
      own.add({position_of(node, Variable::of(text_, node))});
    }
    return own;
  }

 private:
  [[noreturn]] void refuse(const Node& node, std::string_view fault) const {
    throw formula_error(text_, node.begin, fault);
  }

  // Repeats count as work too, so that a short text cannot take long.
  void add(Interactions& terms, const Interaction& term, const Node& cause) {
    constexpr size_t max_work = 400 * max_terms;
    terms.add(term);
    if (terms.list.size() > max_terms || (work_ += term.size()) > max_work)
      refuse(cause, fmt::format("this makes too many terms; the limit is {}", max_terms));
  }

  Interaction smooth_term(const Node& call, int sign) {
    if (sign == 0) refuse(call, "a smooth stands by itself; cross it with by=, or use te");
    Interaction term;
    for (Variable& own : Variable::of_smooth(text_, call))
      term.push_back(position_of(call, std::move(own), term.size()));
    return term;
  }

  // The variable's position in the formula, which gains it if it is new. `part` tells apart the
  // variables of one smooth.
  size_t position_of(const Node& node, Variable variable, size_t part = 0) {
    const auto [place, is_new] =
        positions_.try_emplace({canonical_text(node), part}, formula_.variables.size());
    if (is_new) formula_.variables.push_back(std::move(variable));
    return place->second;
  }

  void add_offset(const Node& node, int sign) {
    if (sign <= 0) refuse(node, "an offset can only be added");
    if (node.parts.size() != 1) refuse(node, "offset takes one value");
    check_expression(text_, node.parts[0]);
    if (offsets_.insert(canonical_text(node)).second)
      formula_.offsets.push_back(Variable::of(text_, node.parts[0]));
  }

  Interactions sum(const Node& node, int sign) {
    Interactions all;
    for (const Node& part : node.parts) {
      const Interactions own = expand(part, part.tag == "-" ? -sign : sign);
      if (part.tag != "-") {
        for (const Interaction& term : own.list) add(all, term, part);
        continue;
      }
      for (const Interaction& term : std::exchange(all, {}).list) {
        if (!own.members.contains(term)) add(all, term, part);
      }
    }
    return all;
  }

  Interactions product(const Node& node) {
    Interactions all = expand(node.parts[0], 0);
    for (const Node& part : std::span(node.parts).subspan(1)) {
      const Interactions own = expand(part, 0);
      std::vector<Interaction> before = all.list;
      if (part.tag == ":") all = {};
      for (size_t i = 0; part.tag == "*" && i < own.list.size(); ++i) add(all, own.list[i], part);
      // a/b nests b within all that stands before it.
      for (; part.tag == "/" && before.size() > 1; before.pop_back())
        before[0] = crossed(before[0], before.back());
      for (const Interaction& left : before) {
        for (const Interaction& right : own.list) add(all, crossed(left, right), part);
      }
    }
    return all;
  }

  Interactions power(const Node& node) {
    const Node& order = node.parts[1];
    if (order.kind != Node::Kind::number || order.value < 1 ||
        order.value != std::floor(order.value))
      refuse(order, "^ takes the highest order of interactions; arithmetic goes in I(...)");
    const Interactions base = expand(node.parts[0], 0);
    // R would silently take x^2 for x.
    if (base.list.size() == 1 && !formula_.has_dot)
      refuse(node, "^ crosses several terms; the power of a number is written I(x^2)");
    Interactions all = base;
    size_t count = 0;
    for (int64_t k = 1; static_cast<double>(k) < order.value && all.list.size() > count; ++k) {
      count = all.list.size();
      const Interactions before = std::exchange(all, {});
      for (const Interaction& left : base.list) {
        for (const Interaction& right : before.list) add(all, crossed(left, right), node);
      }
    }
    return all;
  }

  std::string_view text_;
  const std::vector<std::string>& dot_;
  Formula& formula_;
  std::map<std::pair<std::string, size_t>, size_t> positions_;
  std::set<std::string> offsets_;
  size_t work_ = 0;
};

// Moves the variables that no term has to `removed`, so that their columns are not read.
void remove_unused_variables(Formula& formula) {
  std::map<size_t, size_t> positions;
  for (const Interaction& term : formula.terms) {
    for (const size_t v : term) positions[v];
  }
  std::vector<Variable> used;
  for (auto& [v, position] : positions) {
    position = used.size();
    used.push_back(std::move(formula.variables[v]));
  }
  for (size_t v = 0; v < formula.variables.size(); ++v) {
    if (!positions.contains(v)) formula.removed.push_back(std::move(formula.variables[v]));
  }
  formula.variables = std::move(used);
  for (Interaction& term : formula.terms) {
    for (size_t& v : term) v = positions[v];
  }
}

// The columns of one absorbed term, which fixest joins by ^.
void list_crossed(std::string_view text, const Node& node, std::vector<Node>& columns) {
  const bool is_declared =
      (node.calls("C") || node.calls("factor") || node.calls("as.factor") || node.calls("")) &&
      node.parts.size() == 1;
  if (node.kind == Node::Kind::column) return columns.push_back(node);
  const bool is_crossed =
      node.joins(":^") &&
      std::ranges::all_of(std::span(node.parts).subspan(1),
                          [](const Node& part) { return part.tag == ":" || part.tag == "^"; });
  if (!is_declared && !is_crossed)
    throw formula_error(text, node.begin,
                        "only columns can be absorbed, as in | firm + region:year");
  for (const Node& part : node.parts) list_crossed(text, part, columns);
}

void add_absorbed(std::string_view text, const Node& side, Formula& formula) {
  std::map<std::string, size_t> positions;
  std::set<std::set<size_t>> seen;
  for (const Node& part : side.joins("+-") ? std::span(side.parts) : std::span(&side, 1)) {
    if (part.tag == "-")
      throw formula_error(text, part.begin, "an absorbed column can only be added");
    std::vector<Node> columns;
    list_crossed(text, part, columns);
    Interaction term;
    for (const Node& column : columns) {
      const auto [place, is_new] =
          positions.try_emplace(folded(column.text), formula.variables.size());
      if (is_new) formula.variables.push_back({Variable::Kind::absorbed, column.text, column});
      if (std::ranges::count(term, place->second) == 0) term.push_back(place->second);
    }
    if (seen.emplace(term.begin(), term.end()).second) formula.absorbed.push_back(term);
  }
  formula.has_intercept = true;  // The levels of any category add up to one.
}

// Another free term that reads all the same columns could undo the constraint.
void check_monotone(std::string_view text, const Formula& formula, const Variable& monotone) {
  const std::vector<const Node*> columns = columns_in(monotone.expression);
  for (const Interaction& term : formula.terms) {
    for (const size_t v : term) {
      const Variable& own = formula.variables[v];
      const std::vector<const Node*> read = columns_in(own.expression);
      const auto is_read = [&](const Node* column) { return is_among(column->text, read); };
      if (own.direction == monotone.direction || !std::ranges::all_of(columns, is_read)) continue;
      throw formula_error(
          text, own.expression.begin,
          fmt::format("this term would keep {} from being monotone; leave one of them out",
                      printable(monotone.name, 200)));
    }
  }
}

void check_terms(std::string_view text, const Formula& formula) {
  std::map<std::string, int64_t> min_counts;
  for (const Variable& own : formula.variables) {
    if (own.direction != 0) check_monotone(text, formula, own);
    for (const Node* column : columns_in(own.expression)) {
      if (min_counts.try_emplace(folded(column->text), own.min_count).first->second ==
          own.min_count)
        continue;
      throw formula_error(text, column->begin,
                          "a column with a min_count must have the same one in every term");
    }
    if (formula.target && formula.target->is_column() && own.is_column() &&
        folded(own.expression.text) == folded(formula.target->name)) {
      throw formula_error(text, own.expression.begin, "the target cannot be a term too");
    }
  }
  for (const Interaction& term : formula.terms) {
    if (formula.width_of(term) <= max_term_width) continue;
    throw formula_error(text, formula.variables[term.back()].expression.begin,
                        fmt::format("these curves cross into over {} features", max_term_width));
  }
}

std::vector<const Node*> distinct_columns(std::span<const Variable> variables,
                                          const auto& columns_of) {
  std::vector<const Node*> all;
  std::set<std::string_view> seen;
  for (const Variable& variable : variables) {
    for (const Node* column : columns_of(variable)) {
      if (seen.insert(column->text).second) all.push_back(column);
    }
  }
  return all;
}

std::vector<const Node*> all_columns_of(const Variable& variable) {
  return columns_in(variable.expression);
}

std::span<const Variable> as_list(const std::optional<Variable>& variable) {
  return variable ? std::span(&*variable, 1) : std::span<const Variable>();
}

}  // namespace

Formula Formula::parse(std::string_view text, const std::vector<std::string>& dot) {
  const FormulaSides sides = parse_sides(text);
  Formula formula;
  if (sides.left) {
    if (sides.left->joins("+:"))
      throw formula_error(text, sides.left->begin,
                          "a formula has one target; a sum goes in I(...)");
    check_expression(text, *sides.left);
    formula.target = Variable::of(text, *sides.left);
  }
  const bool absorbs = sides.right.joins("|") && sides.right.parts.size() == 2;
  formula.terms =
      TermAlgebra(text, dot, formula).expand(absorbs ? sides.right.parts[0] : sides.right, 1).list;
  std::ranges::stable_sort(formula.terms, {}, [&](const Interaction& term) {
    return formula.has(Variable::Kind::smooth, term) ? SIZE_MAX : term.size();
  });
  remove_unused_variables(formula);
  if (absorbs) add_absorbed(text, sides.right.parts[1], formula);
  check_terms(text, formula);
  return formula;
}

std::vector<const Node*> Formula::target_columns() const {
  return distinct_columns(as_list(target), all_columns_of);
}

std::vector<const Node*> Formula::offset_columns() const {
  return distinct_columns(offsets, all_columns_of);
}

std::vector<const Node*> Formula::term_columns() const {
  return distinct_columns(variables, all_columns_of);
}

std::vector<const Node*> Formula::absorbed_columns() const {
  return distinct_columns(variables, [](const Variable& own) {
    return own.kind == Variable::Kind::absorbed ? all_columns_of(own) : std::vector<const Node*>();
  });
}

std::vector<const Node*> Formula::removed_columns() const {
  return distinct_columns(removed, all_columns_of);
}

std::vector<const Node*> Formula::level_columns() const {
  std::vector<const Node*> all;
  for (const auto part : {as_list(target), std::span(variables), std::span(offsets)}) {
    std::ranges::copy(distinct_columns(part,
                                       [](const Variable& own) {
                                         return own.has_levels() ? all_columns_of(own)
                                                                 : compared_columns(own.expression);
                                       }),
                      std::back_inserter(all));
  }
  return all;
}

std::vector<const Node*> Formula::columns_only_in(Variable::Kind kind) const {
  std::set<std::string> of_others;
  for (const auto part : {as_list(target), std::span(variables), std::span(offsets)}) {
    for (const Variable& own : part) {
      if (own.kind == kind) continue;
      for (const Node* column : all_columns_of(own)) of_others.insert(folded(column->text));
    }
  }
  std::vector<const Node*> columns = term_columns();
  std::erase_if(columns, [&](const Node* own) { return of_others.contains(folded(own->text)); });
  return columns;
}

bool Formula::has(Variable::Kind kind, const std::vector<size_t>& term) const {
  return std::ranges::any_of(term, [&](size_t v) { return variables[v].kind == kind; });
}

bool Formula::has_smoothing() const {
  return std::ranges::any_of(variables, [](const Variable& own) {
    return own.kind == Variable::Kind::smooth || own.kind == Variable::Kind::random;
  });
}

int64_t Formula::width_of(const std::vector<size_t>& term) const {
  int64_t width = 1;
  for (const size_t v : term) width = std::min(width * variables[v].size, max_term_width + 1);
  return width;
}

}  // namespace glmfeed::design
