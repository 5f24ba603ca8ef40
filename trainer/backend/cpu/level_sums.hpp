// The part of a query's sums that is about categories, taken straight from their codes.
//
// A row's numbers go through the dense kernels, and each of its codes picks one slot. Every level
// has a slot, a baseline's too, so that no loop has a branch.
#pragma once

#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {

// Loops fetch the slots of a row this far ahead, so a tile's slots are followed by as many valid
// ones.
constexpr int64_t rows_ahead = 4;

struct LevelPlan : TableLayout {
  explicit LevelPlan(const Query& query);

  // The features of all terms but the categories, as float64.
  [[nodiscard]] data::Tensor numbers_of(const data::Tensor& x) const;
  // The coefficient of each slot. `coefficients` has one for each feature, without the intercept.
  [[nodiscard]] std::vector<double> by_slot(std::span<const double> coefficients) const;
  // The slots of some rows, row by row. Throws at a code that is no level.
  void find_slots(const data::Tensor& codes, int64_t first_row, int64_t rows, int32_t* out) const;
  // Adds what the levels in those slots give the rows' predictors.
  void predict(const double* by_slot, const int32_t* slots, int64_t rows, double* eta) const;

  std::shared_ptr<const CrossTables> cross_tables;
  std::vector<design::Term> dense_terms;  // Empty if they are all plain numbers.
  // The range of slots for each code of a tile, so that one vector loop checks them all.
  std::vector<int32_t> tile_first_slots;
  std::vector<int32_t> tile_end_slots;
};

// One thread's sums over the levels, for one column.
class LevelSums {
 public:
  LevelSums(const LevelPlan& plan, SumsWanted wanted);
  // The float64 values that it holds.
  static int64_t size(const LevelPlan& plan, SumsWanted wanted);

  // The tile has the rows' numbers as float64.
  void add(const Tile& numbers, const int32_t* slots, const double* slopes,
           const double* curvatures);
  // Adds these sums and those of the numbers alone to the sums of all features.
  void add_to(const ColumnSums& of_numbers, ColumnSums& out) const;
  void list_fields(Fields& field);

 private:
  void add_to_slots(const Tile& numbers, const int32_t* slots, const double* slopes,
                    const double* curvatures);
  void add_to_square(int64_t rows, const int32_t* slots, const double* curvatures);
  void add_to_cross_tables(int64_t rows, const int32_t* slots, const double* curvatures);
  void add_as_hessian(const std::vector<double>& of_numbers, ColumnSums& out) const;
  void add_by_level(const std::vector<double>& of_numbers, ColumnSums& out) const;

  const LevelPlan& plan_;
  SumsWanted wanted_;
  int64_t categories_ = plan_.categories();
  // A slot's sums lie together, so that a rare level costs one cache miss: the slope, any
  // curvature, and then any products with the numbers.
  int64_t width_;
  Aligned<double> by_slot_;
  // For a Hessian, each slot by the slots of earlier categories. Or else the cross tables.
  Aligned<double> pairs_;
  Aligned<double> row_;
};

}  // namespace glmfeed::trainer::cpu
