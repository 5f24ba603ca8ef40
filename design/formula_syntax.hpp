// Parses the text of a formula into a tree, with R's precedence.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace glmfeed::design {

constexpr size_t max_formula_bytes = 65'536;
constexpr int max_formula_nesting = 32;

struct Node {
  enum class Kind {
    column,
    dot,
    number,
    word,    // Text in quotes.
    list,    // Of `parts`, in square brackets.
    call,    // Of the function `text`, which is empty for plain parentheses.
    prefix,  // The operator `text` before its one part.
    chain,   // Parts that are joined by operators of one precedence, from the left.
  };

  // Whether it is a chain of these operators, which are each one character.
  [[nodiscard]] bool joins(std::string_view operators) const {
    return kind == Kind::chain && parts[1].tag.size() == 1 &&
           operators.find(parts[1].tag) != std::string_view::npos;
  }
  [[nodiscard]] bool calls(std::string_view function) const {
    return kind == Kind::call && text == function;
  }

  Kind kind = Kind::column;
  std::string text;
  double value = 0;
  size_t begin = 0;  // Bytes of the formula.
  size_t end = 0;
  std::string tag;  // In a chain, the operator before it. In a call, its keyword.
  std::vector<Node> parts;
};

struct FormulaSides {
  std::optional<Node> left;
  Node right;
};

FormulaSides parse_sides(std::string_view formula);

// An input error that points at a byte of the formula.
Error formula_error(std::string_view formula, size_t place, std::string_view fault);

// The same text for all spellings of a node that differ only in spaces and quotes.
std::string canonical_text(const Node& node);

// The columns that a node names, in order and with any repeats.
std::vector<const Node*> columns_in(const Node& node);

// Whether one of those columns has this name, in any letter case.
bool is_among(const std::string& name, const std::vector<const Node*>& columns);

}  // namespace glmfeed::design
