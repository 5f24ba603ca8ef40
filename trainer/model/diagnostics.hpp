// How a model's means compare with the targets, by each input and by the means themselves.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>

#include "trainer/query/query.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {

// Sums over some rows, as BinSum has them.
struct Bin {
  void add(const Bin& other);
  // Both are for each unit of exposure.
  [[nodiscard]] double actual_rate() const { return actual / exposure; }
  [[nodiscard]] double expected_rate() const { return expected / exposure; }
  // The half-width of the actual rate's 95% interval, from the spread of the rows' own residuals.
  [[nodiscard]] double margin() const { return 1.96 * std::sqrt(squares) / exposure; }

  double weight = 0;
  double exposure = 0;
  double actual = 0;
  double expected = 0;
  double squares = 0;
  double value = 0;   // The mean of what the bins are of, or a level's code.
  std::string label;  // Only a level has one.
};

struct Breakdown {
  std::string name;
  std::vector<Bin> bins;  // None is empty.
  int64_t levels = 0;     // Of a category. Only those with the most exposure have bins.
};

struct Diagnostics {
  std::vector<Breakdown> inputs;
  // Rows in the order of their predicted rates, in 10 and in 50 groups of about equal exposure.
  Breakdown deciles;
  Breakdown residuals;
  // From the actual values' Lorenz curve in that order. NaN if they may be negative.
  double gini = NAN;
  double auc = NAN;  // For a family with classes.
};

constexpr size_t max_diagnosed_outputs = 12;
constexpr int64_t diagnostic_sample_rows = 16'384;

// Plans a tally, and reads its sums. The bins come from a sample.
class Diagnoser {
 public:
  // The query has a column for each output or class. Without `diagnoses` the tally has only the
  // weights of the levels, and needs no sample.
  Diagnoser(Query query, bool diagnoses);

  void add_sample(const data::Batch& batch);
  // `null_intercepts` are as in TallyRequest.
  const Query& ask(std::vector<double> null_intercepts);

  // For each term, the weight of each code. A term without levels, or a hash, has none.
  [[nodiscard]] std::vector<std::vector<double>> level_weights(const Sums& sums) const;
  // `labels_of` names the codes of a term.
  [[nodiscard]] std::vector<Diagnostics> diagnostics(
      const Sums& sums, const std::function<std::vector<std::string>(size_t)>& labels_of) const;

 private:
  struct Input {
    size_t term = 0;
    std::string name;
    std::vector<double> sample;
  };

  void add_axes(size_t t, const design::TermColumns& place);
  [[nodiscard]] bool has_room() const;

  Query query_;
  std::optional<RowPredictor> predictor_;  // Set until it asks, if it diagnoses.
  TallyRequest request_;
  std::vector<Input> inputs_;               // One for each axis.
  std::vector<std::vector<double>> rates_;  // The sample's, for each column.
};

}  // namespace glmfeed::trainer
