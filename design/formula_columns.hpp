// Evaluates a formula's variables on the columns of a table, as they were read.
#pragma once

#include <set>
#include <unordered_map>

#include "data/manifest.hpp"
#include "design/variable.hpp"

namespace glmfeed::design {

// Finds a table's inputs by their names: as written, or else in any letter case.
class InputIndex {
 public:
  struct Entry {
    const data::Input* input = nullptr;
    int64_t column = 0;  // In its tensor.
  };

  // The inputs must outlive it.
  explicit InputIndex(const std::vector<data::Input>& inputs);

  [[nodiscard]] const Entry* find(const std::string& name) const;
  // Throws if there is none.
  [[nodiscard]] const Entry& at(const std::string& name) const;
  // The inputs that a formula's columns name. A column that is no input is skipped.
  [[nodiscard]] std::set<const data::Input*> inputs_of(
      const std::vector<const Node*>& columns) const;

 private:
  std::unordered_map<std::string, Entry> by_name_;
  std::unordered_map<std::string, Entry> by_folded_name_;
};

// The position of the level that a word of the formula names. Throws if there is none.
int32_t find_level(std::string_view formula, const data::Input& input, const Node& word);

// Some consecutive rows of a batch, which may be cut across no block.
struct RowRange {
  const data::Batch& batch;
  const data::Block& block;
  int64_t first = 0;  // In the block.
  int64_t first_in_batch = 0;
  int64_t rows = 0;
};

class FormulaColumns {
 public:
  // The catalog is that of the columns as they are read. It must outlive this, as must the
  // variables that are evaluated.
  explicit FormulaColumns(const data::Catalog& catalog);

  // NaN where a column is missing. A category gives its codes, and bands their numbers. Throws at a
  // row whose columns are all there, but give no finite value or lie in no band.
  [[nodiscard]] std::vector<double> values(const Variable& variable, bool as_codes,
                                           const RowRange& range) const;
  // Names the cell of the variable's first column.
  [[noreturn]] void refuse(const Variable& variable, const RowRange& range, int64_t row,
                           std::string_view fault) const;

 private:
  // The levels of a column that travels as a number. The last stands for all other values.
  struct NumberLevels {
    std::unordered_map<double, double> codes;
    double missing = NAN;
    double other = 0;
  };

  [[nodiscard]] std::vector<double> stored(const std::string& name, const RowRange& range) const;
  [[nodiscard]] std::vector<double> filled(const std::string& name, const RowRange& range) const;
  [[nodiscard]] std::vector<double> codes(const std::string& name, const RowRange& range) const;
  [[nodiscard]] std::vector<double> numbers(const Node& column, const RowRange& range) const;
  [[nodiscard]] std::vector<double> buckets(const Variable& variable, const RowRange& range) const;
  [[nodiscard]] std::vector<double> computed(const Variable& variable, const RowRange& range) const;

  const data::Catalog& catalog_;
  InputIndex index_;
  std::string text_;
  std::unordered_map<const data::Input*, NumberLevels> number_levels_;
  std::unordered_map<const data::Input*, std::vector<double>> cluster_hashes_;  // By level.
};

}  // namespace glmfeed::design
