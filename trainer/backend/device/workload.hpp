// The work that a command is expected to give its back end, known from shapes alone.
#pragma once

#include <vector>

#include "data/batch.hpp"

namespace glmfeed::trainer {

// Sweeps over the same rows that sum the same things.
struct Sweeps {
  double count = 0;
  double rows = 0;
  double batches = 0;    // A search cuts each batch into its folds.
  double gradients = 1;  // For each row: one for each output, class and fit that uses it.
  double hessians = 0;
  bool is_rough = false;  // The CPU multiplies those in float32.
};

struct Workload {
  enum class Kind { fit, search, minibatches, scoring, by_level };

  Kind kind = Kind::fit;
  double threads = 1;
  data::Layout layout = data::Layout::dense;
  bool has_codes = false;  // Categories, which are expanded to that layout.
  double features = 0;
  double values_per_row = 0;
  double value_bytes = 8;  // The size of one value of a dense row.
  std::vector<Sweeps> sweeps;
};

}  // namespace glmfeed::trainer
