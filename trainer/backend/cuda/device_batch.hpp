// A batch as it lies in device memory.
#pragma once

#include <cstdint>

namespace glmfeed::cuda {

struct DeviceCsr {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t count = 0;
  const int64_t* offsets = nullptr;
  const int64_t* indices = nullptr;
  const double* values = nullptr;
};

enum class Form { float32, float64, sparse };

struct DeviceBatch {
  Form form = Form::float64;
  int64_t rows = 0;
  int64_t outputs = 0;
  const double* y = nullptr;

  const void* x = nullptr;  // Dense: row by row, as received.

  // Sparse: the rows as a query sees them, centred and with the intercept's 1 in column 0.
  DeviceCsr z;
  // The transpose, since cuSPARSE sums a transposed product in no fixed order. It has only the
  // columns that this batch stores, which `stored` lists.
  DeviceCsr transpose;
  const int64_t* stored = nullptr;
};

}  // namespace glmfeed::cuda
