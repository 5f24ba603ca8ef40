// A batch as it lies in device memory.
#pragma once

#include <algorithm>

#include "trainer/query/event_rows.hpp"

namespace glmfeed::trainer::cuda {

struct DeviceCsr {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t count = 0;
  const int64_t* offsets = nullptr;
  const int64_t* indices = nullptr;
  const double* values = nullptr;
};

// An EventChunk, with its rows' covariates as float64.
struct DeviceEvents {
  int64_t rows = 0;
  int64_t trace_count = 0;
  int64_t spike_count = 0;
  const Trace* traces = nullptr;
  const Trace* by_source = nullptr;
  const int64_t* source_starts = nullptr;
  const TargetSpike* spikes = nullptr;
  const double* covariates = nullptr;
};

enum class Form { float32, float64, sparse, events };

// Upper bounds on the memory that a batch takes, and on what a strategy's scratch depends on.
struct BatchExtent {
  Form form = Form::float64;
  int64_t bytes = 0;
  int64_t rows = 0;  // How many a strategy works on at once: for events, a chunk's.
  int64_t outputs = 0;
  int64_t sparse_values = 0;

  // Makes these bounds hold for another batch of the same form too.
  void cover(const BatchExtent& other) {
    *this = {other.form, std::max(bytes, other.bytes), std::max(rows, other.rows),
             std::max(outputs, other.outputs), std::max(sparse_values, other.sparse_values)};
  }
};

struct DeviceBatch {
  Form form = Form::float64;
  int64_t rows = 0;
  double weight = 0;
  int64_t outputs = 0;  // The values in a row of `y`.
  const double* y = nullptr;
  bool has_row_terms = false;  // The last two of those values are the row's weight and offset.

  const void* x = nullptr;  // Dense: row by row, as received.

  // Sparse: the rows as a query sees them, centred and with the intercept's 1 in column 0.
  DeviceCsr z;
  // The transpose, since cuSPARSE sums a transposed product in no fixed order. It has only the
  // columns that this batch stores, which `stored` lists.
  DeviceCsr transpose;
  const int64_t* stored = nullptr;

  std::vector<DeviceEvents> chunks;  // Events, which hold the targets too.
  int64_t idle_rows = 0;
  int64_t bytes = 0;  // The length of the run in which all these arrays lie.
};

}  // namespace glmfeed::trainer::cuda
