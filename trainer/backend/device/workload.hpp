// The work that a command is expected to give its back end, known from shapes alone.
#pragma once

#include <vector>

#include "data/batch.hpp"

namespace glmfeed::trainer {

// Sweeps over the same rows that sum the same things.
struct Sweeps {
  double count = 0;
  double rows = 0;
  double gradients = 1;  // For each row: one for each output, class and fit.
  double hessians = 0;
  bool is_rough = false;  // The Hessians may be multiplied in float32.
  bool is_early = false;  // The gradients may be too.
  double queries = 1;     // In each sweep. A pass of minibatches has many.
};

struct Workload {
  double threads = 1;
  double cards = 1;
  data::Layout layout = data::Layout::dense;
  double features = 0;
  double values_per_row = 0;    // For events, the spikes that are in a row's history.
  double row_bytes = 0;         // As a row travels.
  double dense_columns = 0;     // A card expands these, and sums the row's other values by key.
  double entries = 0;           // Those other values, in each row.
  double hessian_entries = 0;   // The sums that one Hessian has.
  double hessian_products = 0;  // Of dense columns, in each row.
  double busy_share = 1;        // Of a recording's rows. The others cost nothing.
  double used_share = 1;        // The CPU leaves out the rows of a fit's own fold, and a card not.
  bool is_copied_for_cpu = false;  // The CPU keeps the rows in new memory, where a card would not.
  bool is_prediction = false;
  std::vector<Sweeps> sweeps;
};

}  // namespace glmfeed::trainer
