// A query over dense or CSR rows, laid out for the kernels. All threads share it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "trainer/backend/cpu/level_sums.hpp"
#include "trainer/backend/cpu/working_set_sums.hpp"
#include "trainer/query/sparse_centre.hpp"

namespace glmfeed::trainer::cpu {

// Whether the kernels sum the products of all their features with each other.
constexpr bool has_gram(SumsWanted wanted) { return wanted > SumsWanted::diagonal; }

struct RowQuery {
  RowQuery(const Query& query, const Kernels& chosen);

  struct Column {
    SumsWanted wanted;
    int64_t target;
    Coding coding;
    RowRule rule;
    double intercept;
    Aligned<double> coefficients;
    double at_centre = 0;         // coefficients · centre
    size_t coded_by = 0;          // The first column that has the same targets.
    int64_t takers = 0;           // How many columns share this one's coded targets.
    std::vector<double> by_slot;  // The coefficients of the levels.
    FoldChoice folds;
    std::optional<WorkingSetPlan> working_set;
    // Set if so few coefficients are not 0 that dense rows are best read only there.
    std::optional<PickedFeatures> support;
    std::vector<double> support_coefficients;
    int32_t replicate = -1;
    bool is_flat = false;        // Only its intercept is not 0.
    bool sums_features = false;  // Otherwise only its scalars are wanted.
    Aligned<float> rounded_coefficients;
  };

  const Kernels& kernels;
  // With levels, the features of the query and its columns are only the numbers.
  std::optional<LevelPlan> levels;
  design::Design design;  // Expands the categories. It has no terms if `levels` handles them.
  std::vector<SoftmaxGroup> softmax_groups;
  bool is_for_loss;
  int64_t features;
  Aligned<double> centre;
  SparseCentre sparse_centre;
  std::vector<Column> columns;
  SumsWanted most_wanted = SumsWanted::max_predictor_change;
  bool has_many_columns = false;
  // Even a few sums of rows this wide overflow the cache, and a block has only a few such rows.
  bool has_wide_sums = false;
  bool has_longest_tiles = false;          // As a Hessian needs them.
  bool may_round = false;                  // Products of float32 rows may be float32.
  int32_t folds = 0;                       // 0 unless the rows are labelled with theirs.
  std::optional<uint64_t> bootstrap_seed;  // Set if any column is of a replicate.

 private:
  void choose_products(const Query& query);
};

}  // namespace glmfeed::trainer::cpu
