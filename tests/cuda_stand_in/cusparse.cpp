#include <cusparse.h>

#include <algorithm>
#include <cstdlib>

#include "stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are cuSPARSE's.
struct cusparseContext {
  int card = stand_in::current_card();
  cudaStream_t stream = nullptr;
};

struct cusparseSpMatDescr {
  int64_t rows;
  int64_t columns;
  int64_t count;
  const int64_t* offsets;
  const int64_t* indices;
  const double* values;

  [[nodiscard]] int64_t scratch_bytes() const { return 64 + count / 16; }
};

struct cusparseDnVecDescr {
  int64_t size;
  double* values;
};

namespace {

bool are_words_on_device(const void* memory, int64_t count) {
  return stand_in::is_on_device(memory, 8 * count);
}

bool is_aligned(const void* memory) { return reinterpret_cast<uintptr_t>(memory) % 16 == 0; }

template <class Handle>
cusparseStatus_t destroy(Handle handle) {
  delete handle;
  return CUSPARSE_STATUS_SUCCESS;
}

}  // namespace

const char* cusparseGetErrorString(cusparseStatus_t status) {
  return std::array{"success", "invalid value", "execution failed"}.at(status);
}

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  *handle = new cusparseContext;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) { return destroy(handle); }
cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t matrix) { return destroy(matrix); }
cusparseStatus_t cusparseDestroyDnVec(cusparseConstDnVecDescr_t vector) { return destroy(vector); }

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateConstCsr(cusparseConstSpMatDescr_t* matrix, int64_t rows,
                                        int64_t columns, int64_t count, const void* offsets,
                                        const void* indices, const void* values,
                                        cusparseIndexType_t, cusparseIndexType_t,
                                        cusparseIndexBase_t, cudaDataType) {
  if (count > rows * columns || !are_words_on_device(offsets, rows + 1) ||
      !are_words_on_device(indices, count) || !are_words_on_device(values, count)) {
    return CUSPARSE_STATUS_INVALID_VALUE;
  }
  *matrix = new cusparseSpMatDescr{rows,
                                   columns,
                                   count,
                                   static_cast<const int64_t*>(offsets),
                                   static_cast<const int64_t*>(indices),
                                   static_cast<const double*>(values)};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnVec(cusparseDnVecDescr_t* vector, int64_t size, void* values,
                                     cudaDataType) {
  if (!are_words_on_device(values, size)) return CUSPARSE_STATUS_INVALID_VALUE;
  *vector = new cusparseDnVecDescr{size, static_cast<double*>(values)};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateConstDnVec(cusparseConstDnVecDescr_t* vector, int64_t size,
                                          const void* values, cudaDataType type) {
  return cusparseCreateDnVec(const_cast<cusparseDnVecDescr_t*>(vector), size,
                             const_cast<void*>(values), type);
}

cusparseStatus_t cusparseSpMV_bufferSize(cusparseHandle_t, cusparseOperation_t, const void*,
                                         cusparseConstSpMatDescr_t matrix,
                                         cusparseConstDnVecDescr_t, const void*,
                                         cusparseDnVecDescr_t, cudaDataType, cusparseSpMVAlg_t,
                                         size_t* bytes) {
  *bytes = matrix->scratch_bytes();
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMV(cusparseHandle_t handle, cusparseOperation_t, const void* alpha,
                              cusparseConstSpMatDescr_t matrix, cusparseConstDnVecDescr_t x,
                              const void* beta, cusparseDnVecDescr_t y, cudaDataType,
                              cusparseSpMVAlg_t, void* scratch) {
  if (x->size != matrix->columns || y->size != matrix->rows ||
      !stand_in::is_on_device(scratch, matrix->scratch_bytes())) {
    return CUSPARSE_STATUS_INVALID_VALUE;
  }
  if (handle->card != stand_in::current_card()) return CUSPARSE_STATUS_EXECUTION_FAILED;
  const std::vector<const void*> arrays{matrix->offsets, matrix->indices, matrix->values,
                                        x->values,       y->values,       scratch};
  const auto work = [arrays, a = *matrix, in = x->values, out = y->values,
                     factor = *static_cast<const double*>(alpha),
                     kept = *static_cast<const double*>(beta)] {
    if (!std::ranges::all_of(arrays, is_aligned)) return cudaErrorMisalignedAddress;
    if (a.offsets[0] != 0 || a.offsets[a.rows] != a.count) std::abort();
    for (int64_t row = 0; row < a.rows; ++row) {
      double sum = 0;
      for (int64_t k = a.offsets[row]; k < a.offsets[row + 1]; ++k) {
        if (a.indices[k] < 0 || a.indices[k] >= a.columns) std::abort();
        sum += a.values[k] * in[a.indices[k]];
      }
      out[row] = factor * sum + kept * out[row];
    }
    return cudaSuccess;
  };
  return stand_in::enqueue(handle->stream, arrays, work) == cudaSuccess
             ? CUSPARSE_STATUS_SUCCESS
             : CUSPARSE_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-identifier-naming)
