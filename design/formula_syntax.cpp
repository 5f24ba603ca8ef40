#include "design/formula_syntax.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace glmfeed::design {
namespace {

// From the loosest to the tightest. An operator comes before any that it starts with.
const std::array<std::vector<std::string_view>, 6>& chain_operators() {
  static const std::array<std::vector<std::string_view>, 6> all{
      {{"|"}, {"&"}, {"<=", ">=", "==", "!=", "<", ">"}, {"+", "-"}, {"*", "/"}, {":"}}};
  return all;
}
constexpr size_t comparison_level = 2;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_name(char c) {
  return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '.' ||
         (c & 0x80) != 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  FormulaSides sides() {
    FormulaSides found;
    if (!take("~")) {
      found.left = chain(0);
      if (peek() == '\0' && at_ == text_.size()) refuse("a formula needs a ~, as in y ~ a + b");
      expect("~", "an operator or ~");
    }
    found.right = chain(0);
    if (peek() == ')') refuse("this ) closes nothing");
    if (at_ < text_.size()) refuse_unexpected("an operator such as +");
    return found;
  }

 private:
  [[noreturn]] void refuse(std::string_view fault) const { throw formula_error(text_, at_, fault); }

  [[noreturn]] void refuse_unexpected(std::string_view wanted) const {
    refuse(fmt::format("expected {}{}", wanted,
                       at_ < text_.size() && text_[at_] != '~'
                           ? "; a name with spaces or signs goes in `backticks`"
                           : ""));
  }

  // Skips spaces.
  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view token) {
    peek();
    if (!text_.substr(at_).starts_with(token)) return false;
    taken_end_ = at_ += token.size();
    return true;
  }

  void expect(std::string_view token, std::string_view wanted) {
    if (!take(token)) refuse_unexpected(wanted);
  }

  // Every recursion that the text can repeat goes through here.
  Node nested(const auto& parse) {
    if (++depth_ > max_formula_nesting)
      refuse(fmt::format("the limit is {} levels of nesting", max_formula_nesting));
    Node node = parse();
    --depth_;
    return node;
  }

  Node prefixed(const auto& parse) {
    Node node{.kind = Node::Kind::prefix, .text = {text_[at_ - 1]}, .begin = at_ - 1};
    node.end = node.parts.emplace_back(nested(parse)).end;
    return node;
  }

  Node chain(size_t level) {
    if (level == chain_operators().size()) return power();
    if (level == comparison_level && take("!")) return prefixed([&] { return chain(level); });
    Node all{.kind = Node::Kind::chain};
    all.parts.push_back(chain(level + 1));
    const std::vector<std::string_view>& operators = chain_operators().at(level);
    for (auto found = operators.begin(); found != operators.end();) {
      if (!take(*found)) {
        ++found;
        continue;
      }
      if (level == comparison_level && all.parts.size() > 1)
        refuse("comparisons do not chain; join them with &, as in 0 < x & x < 1");
      all.parts.emplace_back(chain(level + 1)).tag = *found;
      found = operators.begin();
    }
    return all.parts.size() == 1 ? std::move(all.parts[0]) : spanning(std::move(all));
  }

  static Node spanning(Node node) {
    node.begin = node.parts.front().begin;
    node.end = node.parts.back().end;
    return node;
  }

  Node power() {
    if (take("-") || take("+")) return prefixed([&] { return power(); });
    Node base = operand();
    if (!take("^") && !take("**")) return base;
    Node both{.kind = Node::Kind::chain};
    both.parts.push_back(std::move(base));
    both.parts.emplace_back(nested([&] { return power(); })).tag = "^";
    return spanning(std::move(both));
  }

  Node operand() {
    const char first = peek();
    Node node{.begin = at_};
    if (take("(")) {
      node.kind = Node::Kind::call;
      node.parts.push_back(nested([&] { return chain(0); }));
      expect(")", "an operator or )");
    } else if (take("[")) {
      node.kind = Node::Kind::list;
      add_arguments(node, "]");
    } else if (first == '`' || first == '"' || first == '\'') {
      node.kind = first == '`' ? Node::Kind::column : Node::Kind::word;
      node.text = quoted(first);
    } else if (is_in_name(first)) {
      read_bare(node);
    } else {
      refuse_unexpected("a name or a number");
    }
    node.end = taken_end_;
    return node;
  }

  std::string quoted(char quote) {
    const size_t end = text_.find(quote, at_ + 1);
    if (end == std::string_view::npos) refuse(fmt::format("this {} is never closed", quote));
    const std::string_view inside = text_.substr(at_ + 1, end - at_ - 1);
    taken_end_ = at_ = end + 1;
    return as_utf8(inside);
  }

  // Returns the name or number that starts here.
  std::string_view bare() {
    const size_t begin = at_;
    const bool is_number = is_digit(text_[at_]) || text_[at_] == '.';
    const auto is_exponent_sign = [&] {
      return is_number && (text_[at_] == '-' || text_[at_] == '+') &&
             (text_[at_ - 1] | 0x20) == 'e' && parse_number(text_.substr(begin, at_ - 1 - begin));
    };
    while (at_ < text_.size() && (is_in_name(text_[at_]) || is_exponent_sign())) ++at_;
    taken_end_ = at_;
    return text_.substr(begin, at_ - begin);
  }

  void read_bare(Node& node) {
    const std::string_view token = bare();
    const bool is_numeric = is_digit(token[0]) || token[0] == '.' || token == "Inf";
    if (const auto value = is_numeric ? parse_number(token) : std::nullopt) {
      node.kind = Node::Kind::number;
      node.value = *value;
    } else if (token == ".") {
      node.kind = Node::Kind::dot;
    } else {
      node.text = as_utf8(token);
      if (!take("(")) return;
      node.kind = token == "c" ? Node::Kind::list : Node::Kind::call;
      add_arguments(node, ")");
    }
  }

  // Takes any `keyword=` that comes next.
  std::string keyword() {
    if (!is_in_name(peek())) return "";
    const size_t begin = at_;
    const std::string_view name = bare();
    if (!take("==") && take("=")) return std::string(name);
    at_ = begin;
    return "";
  }

  void add_arguments(Node& node, std::string_view close) {
    while (!take(close)) {
      if (!node.parts.empty()) expect(",", fmt::format("a comma or {}", close));
      std::string tag = keyword();
      node.parts.emplace_back(nested([&] { return chain(0); })).tag = std::move(tag);
    }
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t taken_end_ = 0;  // Of the last token.
  int depth_ = 0;
};

void add_columns_in(const Node& node, std::vector<const Node*>& found) {
  if (node.kind == Node::Kind::column) found.push_back(&node);
  for (const Node& part : node.parts) add_columns_in(part, found);
}

}  // namespace

FormulaSides parse_sides(std::string_view formula) {
  if (formula.size() > max_formula_bytes) {
    throw input_error("[[formula]] has {} bytes, and the limit is {}; . stands for all columns",
                      formula.size(), max_formula_bytes);
  }
  return Parser(formula).sides();
}

Error formula_error(std::string_view formula, size_t place, std::string_view fault) {
  if (place >= formula.size()) return input_error("[[formula]]: at its end: {}", fault);
  const auto before =
      std::ranges::count_if(formula.substr(0, place), [](char c) { return (c & 0xc0) != 0x80; });
  // Quotes of the formula's own would hide the fields that the fault mentions.
  std::string rest = printable(formula.substr(place), 24);
  std::ranges::replace(rest, '"', '\'');
  return input_error("[[formula]]: at character {}, \"{}\": {}", before + 1, rest, fault);
}

std::string canonical_text(const Node& node) {
  std::string text = fmt::format("{} {}:{} {}(", static_cast<int>(node.kind), node.text.size(),
                                 node.text, node.value);
  for (const Node& part : node.parts) text += part.tag + " " + canonical_text(part);
  return text + ")";
}

std::vector<const Node*> columns_in(const Node& node) {
  std::vector<const Node*> found;
  add_columns_in(node, found);
  return found;
}

bool is_among(const std::string& name, const std::vector<const Node*>& columns) {
  return std::ranges::any_of(columns,
                             [&](const Node* own) { return folded(own->text) == folded(name); });
}

}  // namespace glmfeed::design
