// The part of a query's sums that is about categories, taken straight from their codes.
//
// A row's numbers go through the dense kernels, and each of its codes picks one slot. Every level
// has a slot, a baseline's too, so that no loop has a branch.
#pragma once

#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {

// The coefficients of one column's levels.
struct LevelCoefficients {
  std::vector<double> by_slot;
  double shift = 0;  // What their centres add to every predictor.
};

// Where a table's numbers and levels stand among the features.
struct LevelPlan {
  LevelPlan(const design::Design& design, std::span<const double> centre);

  [[nodiscard]] int64_t slots() const { return std::ssize(slot_features); }
  // `coefficients` has one for each feature, without the intercept.
  [[nodiscard]] LevelCoefficients of_levels(std::span<const double> coefficients) const;
  // The slots of some rows, row by row. Throws at a code that is no level.
  void find_slots(const data::Tensor& codes, int64_t first_row, int64_t rows, int32_t* out) const;
  // Adds what the levels in those slots give the rows' predictors.
  void predict(const LevelCoefficients& own, const int32_t* slots, int64_t rows, double* eta) const;

  std::vector<int32_t> number_features;
  std::vector<int32_t> slot_features;              // -1 for a baseline.
  std::vector<int32_t> first_slots{0};             // One for each category, then the end.
  std::vector<std::pair<int32_t, double>> shifts;  // The levels whose centre is not 0.
};

// One thread's sums over the levels, for one column.
class LevelSums {
 public:
  LevelSums(const LevelPlan& plan, SumsWanted wanted);

  // The tile has the rows' numbers as float64.
  void add(const Tile& numbers, const int32_t* slots, const double* slopes,
           const double* curvatures);
  // Adds these sums and those of the numbers alone to the sums of all features.
  void add_to(const ColumnSums& of_numbers, ColumnSums& out) const;
  void list_fields(Fields& field);

 private:
  void add_products(const Tile& numbers, const int32_t* slots, const double* curvatures);
  [[nodiscard]] std::vector<double> whole_hessian(const std::vector<double>& of_numbers) const;

  const LevelPlan& plan_;
  SumsWanted wanted_;
  int64_t categories_;
  int64_t width_;  // How many products a slot has: with 1, and for a Hessian with each number.
  Aligned<double> slopes_;
  Aligned<double> products_;
  Aligned<double> pairs_;  // For a Hessian: each slot by the slots of earlier categories.
  Aligned<double> row_;
};

}  // namespace glmfeed::trainer::cpu
