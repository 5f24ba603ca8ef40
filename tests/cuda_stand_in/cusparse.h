// A stand-in for the cuSPARSE calls that the back end makes. It offers only the product that
// cuSPARSE sums in a fixed order, and checks shapes and memory. As in early CUDA 12, an array that
// does not start at a multiple of 16 bytes fails the card for good.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): the names are cuSPARSE's.
enum cusparseStatus_t {
  CUSPARSE_STATUS_SUCCESS,
  CUSPARSE_STATUS_INVALID_VALUE,
  CUSPARSE_STATUS_EXECUTION_FAILED,
};
enum cusparseIndexType_t { CUSPARSE_INDEX_64I };
enum cusparseIndexBase_t { CUSPARSE_INDEX_BASE_ZERO };
enum cusparseOperation_t { CUSPARSE_OPERATION_NON_TRANSPOSE };
enum cusparseSpMVAlg_t { CUSPARSE_SPMV_CSR_ALG2 };
enum cudaDataType { CUDA_R_64F };
using cusparseHandle_t = struct cusparseContext*;
using cusparseConstSpMatDescr_t = const struct cusparseSpMatDescr*;
using cusparseDnVecDescr_t = struct cusparseDnVecDescr*;
using cusparseConstDnVecDescr_t = const cusparseDnVecDescr*;

#define CUSPARSE_VER_MAJOR 0

extern "C" {
const char* cusparseGetErrorString(cusparseStatus_t status);
cusparseStatus_t cusparseCreate(cusparseHandle_t* handle);
cusparseStatus_t cusparseDestroy(cusparseHandle_t handle);
cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream);
cusparseStatus_t cusparseCreateConstCsr(cusparseConstSpMatDescr_t* matrix, int64_t rows,
                                        int64_t columns, int64_t count, const void* offsets,
                                        const void* indices, const void* values,
                                        cusparseIndexType_t, cusparseIndexType_t,
                                        cusparseIndexBase_t, cudaDataType);
cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t matrix);
cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* vector, int64_t size, void* values,
                                     cudaDataType);
cusparseStatus_t cusparseCreateConstDnVec(cusparseConstDnVecDescr_t* vector, int64_t size,
                                          const void* values, cudaDataType);
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t vector);
cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t, cusparseOperation_t, const void*,
                                         cusparseConstSpMatDescr_t matrix,
                                         cusparseConstDnVecDescr_t, const void*,
                                         cusparseDnVecDescr_t, cudaDataType, cusparseSpMVAlg_t,
                                         size_t* bytes);
cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t, const void* alpha,
                              cusparseConstSpMatDescr_t matrix, cusparseConstDnVecDescr_t x,
                              const void* beta, cusparseDnVecDescr_t y, cudaDataType,
                              cusparseSpMVAlg_t, void* scratch);
}
// NOLINTEND(readability-identifier-naming)
