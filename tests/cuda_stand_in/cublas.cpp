#include <cublas_v2.h>

#include <algorithm>
#include <optional>

#include "stand_in.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasContext {
  int card = stand_in::current_card();
  cudaStream_t stream = nullptr;
};

namespace {

// op(A), which has `rows` by `columns` elements, of a matrix A that lies column by column.
struct Operand {
  const double* values;
  int64_t leading;
  bool transposed;
  int64_t rows;
  int64_t columns;

  [[nodiscard]] bool is_valid() const {
    const int64_t height = transposed ? columns : rows;
    const int64_t width = transposed ? rows : columns;
    if (rows < 0 || columns < 0 || leading < std::max<int64_t>(1, height)) return false;
    return rows * columns == 0 ||
           stand_in::is_on_device(values, 8 * ((width - 1) * leading + height));
  }
  [[nodiscard]] double at(int64_t i, int64_t j) const {
    return transposed ? values[i * leading + j] : values[j * leading + i];
  }
};

// C = alpha A B + beta C, in one triangle or all over. With a beta of 0, C is not read.
cublasStatus_t multiply(cublasHandle_t handle, double alpha, const Operand& a, const Operand& b,
                        double beta, double* c, int64_t ldc, std::optional<cublasFillMode_t> fill) {
  if (!a.is_valid() || !b.is_valid() || !Operand{c, ldc, false, a.rows, b.columns}.is_valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (handle->card != stand_in::current_card()) return CUBLAS_STATUS_EXECUTION_FAILED;
  if (stand_in::settings().fault == "wrong") alpha *= 1 + 1e-6;
  const cudaError_t status = stand_in::enqueue(handle->stream, {a.values, b.values, c}, [=] {
    for (int64_t j = 0; j < b.columns; ++j) {
      const int64_t end = fill == CUBLAS_FILL_MODE_UPPER ? j + 1 : a.rows;
      for (int64_t i = fill == CUBLAS_FILL_MODE_LOWER ? j : 0; i < end; ++i) {
        double sum = 0;
        for (int64_t k = 0; k < a.columns; ++k) sum += a.at(i, k) * b.at(k, j);
        c[j * ldc + i] = alpha * sum + (beta == 0 ? 0 : beta * c[j * ldc + i]);
      }
    }
    return cudaSuccess;
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are cuBLAS's.
const char* cublasGetStatusString(cublasStatus_t status) {
  return std::array{"success", "invalid value", "execution failed"}.at(status);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* b, int64_t ldb, const double* beta,
                              double* c, int64_t ldc) {
  return multiply(handle, *alpha, {a, lda, op_a == CUBLAS_OP_T, m, k},
                  {b, ldb, op_b == CUBLAS_OP_T, k, n}, *beta, c, ldc, std::nullopt);
}

cublasStatus_t cublasDsyrk_64(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op,
                              int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* beta, double* c, int64_t ldc) {
  return multiply(handle, *alpha, {a, lda, op == CUBLAS_OP_T, n, k},
                  {a, lda, op == CUBLAS_OP_N, k, n}, *beta, c, ldc, fill);
}
// NOLINTEND(readability-identifier-naming)
