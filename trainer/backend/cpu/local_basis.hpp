// Restates a query in B-splines, of which a row has only four for each curve, and its sums in the
// design's features again.
//
// The local features are any history's, then those of the terms that are made of splines, and then
// all others. A row has the same number of values as any other, and its splines' come in fours.
#pragma once

#include "design/row_expansion.hpp"
#include "trainer/query/query.hpp"

namespace glmfeed::trainer::cpu {

class LocalBasis {
 public:
  // Whether the query has splines, and wants only sums that can be restated.
  static bool suits(const Query& query);
  explicit LocalBasis(const Query& query);

  // Its centre is 0, since `expand` has taken care of that.
  [[nodiscard]] const Query& query() const { return local_; }
  [[nodiscard]] int64_t row_values() const { return row_values_; }
  [[nodiscard]] int64_t values_in_fours() const { return values_in_fours_; }
  // Writes each row's values and their local features, which rise. It uses up the inputs.
  void expand(std::span<design::RowInputs> rows, double* values, int32_t* indices) const;
  // Adds the sums of the local query to those of the original.
  void add_restated(const ColumnSums& local, ColumnSums& out) const;

 private:
  struct LocalTerm {
    const design::Term* term = nullptr;
    int64_t first = 0;  // Its first local feature.
    int64_t place = 0;  // Of its first value in a row.
    int64_t width = 0;  // The local features of one level.
    // For splines, each feature as a combination of those, feature by feature. Otherwise it is
    // empty.
    std::vector<double> combinations;
  };

  [[nodiscard]] std::vector<double> local_coefficients(
      const std::vector<double>& coefficients) const;
  // Restates vectors of local sums, which follow each other, in the design's features.
  [[nodiscard]] std::vector<double> restated(std::span<const double> local) const;
  template <int curves>
  void expand_splines(const LocalTerm& own, std::span<design::RowInputs> rows, double* values,
                      int32_t* indices) const;
  void expand_plain(const LocalTerm& own, std::span<design::RowInputs> rows, double* values,
                    int32_t* indices) const;

  design::Design design_;
  // Numbers are centred as they are read, to keep their digits. Other features are in the sums.
  std::vector<double> centre_;
  std::vector<double> late_centre_;
  int64_t history_features_ = 0;
  std::vector<LocalTerm> terms_;  // In the design's order.
  int64_t row_values_ = 0;
  int64_t values_in_fours_ = 0;
  Query local_;
};

}  // namespace glmfeed::trainer::cpu
