// A fitted model, and its JSON file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/glm/problem.hpp"
#include "trainer/glm/scores.hpp"
#include "wire/clock.hpp"

namespace glmfeed {

constexpr int model_format_version = 1;

struct PassRecord {
  double objective = 0;  // The best known after this pass.
  Seconds seconds = 0;   // From the start of the run.
};

struct Model {
  ModelSpec spec;
  std::string solver;
  std::vector<std::string> features;  // Empty where the data has no names.
  std::vector<std::string> outputs;
  std::vector<Coding> labels;  // Binomial: each output's negative and positive value.
  std::vector<std::vector<double>> coef;
  std::vector<double> intercept;
  double objective = 0;
  bool converged = false;
  std::string stop_reason;
  int64_t rows = 0;
  int64_t rows_dropped = 0;
  std::vector<int64_t> aliased;
  std::vector<PassRecord> history;
  std::optional<SpikeOptions> spikes;  // With every source unit, and a basis for each covariate.
  std::vector<Scores> scores;          // For spikes: on the rows fitted.
  std::vector<std::vector<bool>> allowed;  // With a mask: for each output, as in Output.

  // A feature's name, or its number where it has none.
  [[nodiscard]] std::string feature_label(int64_t feature) const;
};

std::string to_json(const Model& model);
// Reads what predictions and exports need. Throws an input error that names the file.
Model load_model(const std::string& path);

}  // namespace glmfeed
