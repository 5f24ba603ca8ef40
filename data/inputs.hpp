// The columns of a table that a model reads, and the tensors that they travel in.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/batch.hpp"

namespace glmfeed::data {

// Of a column named by --categorical, and of one that is merely found to hold words.
constexpr int64_t max_levels = 1'000'000;
constexpr int64_t max_guessed_levels = 1000;

enum class Role { feature, target, weight, offset, exposure, group };

constexpr std::array<std::string_view, 6> names_of(Role /*tag*/) {
  return {"feature", "target", "weight", "offset", "exposure", "fold-by"};
}

// The roles that at most one column has.
inline constexpr std::array row_roles{Role::weight, Role::offset, Role::exposure, Role::group};

// Indexing settles an undecided column, and finds the levels of a category that has none.
enum class InputKind { number, truth, category, undecided };

constexpr std::array<std::string_view, 4> names_of(InputKind /*tag*/) {
  return {"number", "truth", "category", "undecided"};
}

struct Input {
  std::string name;
  Role role = Role::feature;
  InputKind kind = InputKind::number;
  std::vector<std::string> levels;  // A cell travels as its position here.
  bool decimal_comma = false;       // Some file has one, so another's 1.234 is in doubt.
  std::vector<std::string> order;   // Of its levels, where the data declares one.

  [[nodiscard]] bool is_open() const {
    return kind == InputKind::undecided || (kind == InputKind::category && levels.empty());
  }
  [[nodiscard]] bool is_coded() const { return kind >= InputKind::category; }
  [[nodiscard]] std::string_view tensor() const;
};

// The first input with that role, or null.
const Input* find_input(const std::vector<Input>& inputs, Role role);
// The input that is column `column` of a tensor, or null.
const Input* find_input(const std::vector<Input>& inputs, std::string_view tensor, int64_t column);

// For true, false, yes, no and their initials in any letter case, and for 0 and 1.
std::optional<bool> truth_of(std::string_view text);

// The value of a level that is a number which a double tells from its neighbours.
std::optional<double> level_value(std::string_view level);

}  // namespace glmfeed::data
