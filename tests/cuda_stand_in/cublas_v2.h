// A stand-in for the cuBLAS calls that the back end makes. It refuses what cuBLAS documents as
// invalid, and any matrix that does not lie within one allocation on the device.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the names are cuBLAS's.
enum cublasStatus_t {
  CUBLAS_STATUS_SUCCESS,
  CUBLAS_STATUS_INVALID_VALUE,
  CUBLAS_STATUS_EXECUTION_FAILED,
};
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasFillMode_t { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER };
using cublasHandle_t = struct cublasContext*;

// No real library has this version, so neither can be loaded in the other's place.
#define CUBLAS_VER_MAJOR 0
// As in cuBLAS, the symbols are not the names that a program writes.
#define cublasCreate cublasCreate_v2
#define cublasDestroy cublasDestroy_v2
#define cublasSetStream cublasSetStream_v2
#define cublasDgemm_64 cublasDgemm_v2_64
#define cublasDsyrk_64 cublasDsyrk_v2_64

extern "C" {
const char* cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* b, int64_t ldb, const double* beta,
                              double* c, int64_t ldc);
cublasStatus_t cublasDsyrk_64(cublasHandle_t handle, cublasFillMode_t fill, cublasOperation_t op,
                              int64_t n, int64_t k, const double* alpha, const double* a,
                              int64_t lda, const double* beta, double* c, int64_t ldc);
}
// NOLINTEND(readability-identifier-naming)
