#include "trainer/backend/cuda/libraries.hpp"

namespace glmfeed::cuda {
namespace {

constexpr double one = 1;
constexpr double zero = 0;

void check_library(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw run_error("cuBLAS failed: {}", cublasGetStatusString(status));
}

void check_library(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  throw run_error("cuSPARSE failed: {}", cusparseGetErrorString(status));
}

}  // namespace

cublasHandle_t Libraries::blas() {
  if (!blas_) {
    cublasHandle_t handle = nullptr;
    check_library(cublasCreate(&handle));
    blas_.reset(handle);
    check_library(cublasSetStream(handle, stream_.get()));
  }
  return blas_.get();
}

cusparseHandle_t Libraries::sparse() {
  if (!sparse_) {
    cusparseHandle_t handle = nullptr;
    check_library(cusparseCreate(&handle));
    sparse_.reset(handle);
    check_library(cusparseSetStream(handle, stream_.get()));
  }
  return sparse_.get();
}

void Libraries::multiply_transposed(int64_t m, int64_t n, int64_t k, const double* a,
                                    const double* b, double* out) {
  check_library(
      cublasDgemm_64(blas(), CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, k, b, k, &zero, out, m));
}

void Libraries::add_product(int64_t m, int64_t n, int64_t k, const double* a, const double* b,
                            double* out) {
  check_library(
      cublasDgemm_64(blas(), CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, m, b, k, &one, out, m));
}

void Libraries::add_gram(int64_t n, int64_t k, const double* a, double* out) {
  check_library(
      cublasDsyrk_64(blas(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, n, k, &one, a, n, &one, out, n));
}

// One vector at a time, since no product of cuSPARSE with many vectors promises a fixed order.
void Libraries::multiply(const DeviceCsr& matrix, const double* vector, double* out) {
  cusparseConstSpMatDescr_t a = nullptr;
  check_library(cusparseCreateConstCsr(
      &a, matrix.rows, matrix.columns, matrix.count, matrix.offsets, matrix.indices, matrix.values,
      CUSPARSE_INDEX_64I, CUSPARSE_INDEX_64I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
  const Owned<cusparseConstSpMatDescr_t, cusparseDestroySpMat> owned_a(a);
  cusparseConstDnVecDescr_t x = nullptr;
  check_library(cusparseCreateConstDnVec(&x, matrix.columns, vector, CUDA_R_64F));
  const Owned<cusparseConstDnVecDescr_t, cusparseDestroyDnVec> owned_x(x);
  cusparseDnVecDescr_t y = nullptr;
  check_library(cusparseCreateDnVec(&y, matrix.rows, out, CUDA_R_64F));
  const Owned<cusparseDnVecDescr_t, cusparseDestroyDnVec> owned_y(y);

  // Nothing promises that a factor of 0 wipes out a NaN that was there.
  stream_.zero(out, matrix.rows * static_cast<int64_t>(sizeof(double)));
  const auto call = [&](const auto& function, auto* last) {
    check_library(function(sparse(), CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, x, &zero, y,
                           CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2, last));
  };
  size_t scratch_bytes = 0;
  call(cusparseSpMV_bufferSize, &scratch_bytes);
  call(cusparseSpMV, sparse_scratch_.reserve<std::byte>(static_cast<int64_t>(scratch_bytes) + 1));
}

}  // namespace glmfeed::cuda
