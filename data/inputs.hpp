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

// Limits on levels: for a column named in `categorical`, for one that is absorbed, and for one
// merely found to hold words.
constexpr int64_t max_levels = 4'000'000;
constexpr int64_t max_absorbed_levels = 120'000'000;
constexpr int64_t max_guessed_levels = 1000;

constexpr std::string_view other_level = "(other)";
constexpr std::string_view unseen_level = "(unseen)";  // Stands for all that a fit has not seen.
constexpr std::string_view unseen_advice =
    "; [[unseen=average]] or [[=missing]] predicts all the same";
constexpr std::string_view missing_level = "(missing)";

enum class Role { feature, target, weight, offset, exposure, group, cluster, second_cluster };

constexpr std::array<std::string_view, 8> names_of(Role /*tag*/) {
  return {"feature",  "target",  "weight",  "offset",
          "exposure", "fold-by", "cluster", "second-cluster"};
}

// The roles that at most one column has.
inline constexpr std::array row_roles{Role::weight, Role::offset,  Role::exposure,
                                      Role::group,  Role::cluster, Role::second_cluster};
constexpr bool is_cluster(Role role) { return role >= Role::cluster; }

// The indexing pass decides the kind of an undecided column, and finds the levels of a category
// that has none yet. Until then, such an input is "open". A hashed one is read as the number
// that `cell_hash` makes of each cell.
enum class InputKind { number, truth, hashed, category, undecided };

constexpr std::array<std::string_view, 5> names_of(InputKind /*tag*/) {
  return {"number", "truth", "hashed", "category", "undecided"};
}

struct Input {
  std::string name;
  Role role = Role::feature;
  InputKind kind = InputKind::number;
  std::vector<std::string> levels;  // A category's cell travels as its level's index.
  bool decimal_comma = false;       // Some file uses one, so 1.234 in another is ambiguous.
  std::vector<std::string> order;   // The order of the levels, if the data declares one.
  // What stands in for a missing cell: a mean, or a level's code. NaN until that is known.
  std::optional<double> fill;
  bool marks_missing = false;  // A further feature tells where a number was filled in.
  bool pools_others = false;   // What is none of the levels is `unseen_level` or `other_level`.
  bool is_covariate = false;   // Of a recording.
  bool is_absorbed = false;

  [[nodiscard]] bool is_open() const {
    return kind == InputKind::undecided || (kind == InputKind::category && levels.empty());
  }
  [[nodiscard]] bool is_coded() const { return kind >= InputKind::category; }
  [[nodiscard]] int64_t most_levels() const {
    return kind != InputKind::category ? max_guessed_levels
           : is_absorbed               ? max_absorbed_levels
                                       : max_levels;
  }
  [[nodiscard]] std::string_view tensor() const;
  // Whether any `fill` is safe to use.
  [[nodiscard]] bool has_valid_fill() const {
    return !fill || !is_coded() || !(*fill < 0 || *fill >= static_cast<double>(levels.size()));
  }
};

// The first input with that role, or null.
const Input* find_input(const std::vector<Input>& inputs, Role role);
// The input that is column `column` of a tensor, or null.
const Input* find_input(const std::vector<Input>& inputs, std::string_view tensor, int64_t column);

// Parses true, false, yes, no and their initials in any letter case, and 0 and 1.
std::optional<bool> truth_of(std::string_view text);

// The level as a number, if it is one and below 2^53 in size, so that integers stay distinct.
std::optional<double> level_value(std::string_view level);

// A warning, if two of a column's levels differ only in their letter case.
std::optional<std::string> warn_of_letter_case(const std::string& path, const std::string& column,
                                               const std::vector<std::string>& levels);

// Sorts by value if all levels are numbers. "9.0" beside "9" is the same level, as pandas writes
// it.
void sort_levels(std::vector<std::string>& levels);

// A whole number below 2^53, which is the same for all spellings of one number or truth. Models
// depend on it, so it can never change.
double level_hash(std::string_view level);
double level_hash(double number);
// Like a category's levels, the clusters 3.1 and 3.10 differ, but 9 and 9.0 do not.
double cluster_hash(std::string_view level);
// The number that a cell of a hashed input is read as.
inline double cell_hash(const Input& input, std::string_view level) {
  return is_cluster(input.role) ? cluster_hash(level) : level_hash(level);
}

}  // namespace glmfeed::data
