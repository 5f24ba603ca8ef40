// Finds the batches of a matrix on the card that have a missing value.
#include "trainer/backend/cuda/kernel_support.cuh"

namespace glmfeed::trainer::cuda {
namespace {

constexpr int thread_lines = 16;

// The matrix as it lies in memory: its rows or its columns, whichever are contiguous.
struct Lines {
  bool are_rows = true;
  int64_t count = 0;
  int64_t length = 0;
  int64_t stride = 0;
};

// A thread looks at the same position in a few lines.
__global__ void find_missing(Column items, Lines lines, int64_t batch_rows, double* flags) {
  const int64_t first = own_item() / lines.length * thread_lines;
  const int64_t position = own_item() % lines.length;
  if (first >= lines.count) return;
  with_items(items, [&](const auto& item_at) {
    double values[thread_lines];
#pragma unroll
    for (int n = 0; n < thread_lines; ++n)
      values[n] = item_at(least(first + n, lines.count - 1) * lines.stride + position);
#pragma unroll
    for (int n = 0; n < thread_lines; ++n) {
      if (abs(values[n]) < HUGE_VAL || first + n >= lines.count) continue;
      flags[(lines.are_rows ? first + n : position) / batch_rows] = 1;
    }
  });
}

}  // namespace

void flag_missing(const Stream& stream, const Matrix& matrix, int64_t rows, int64_t batch_rows,
                  double* flags) {
  const Lines lines = matrix.column_stride == 1 || matrix.columns == 1
                          ? Lines{true, rows, matrix.columns, matrix.row_stride}
                          : Lines{false, matrix.columns, rows, matrix.column_stride};
  launch(stream, "look for missing values", find_missing,
         runs_of(runs_of(lines.count, thread_lines) * lines.length, block_threads), matrix.items,
         lines, batch_rows, flags);
}

}  // namespace glmfeed::trainer::cuda
