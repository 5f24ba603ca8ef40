// The matrix products that cuBLAS and cuSPARSE do. Dense matrices lie column by column, unpadded.
#pragma once

#include <cublas_v2.h>
#include <cusparse.h>

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::cuda {

// Both libraries repeat their bits as they are used here: on one stream, and with algorithms that
// need no atomics. Each starts on first use, since that is slow and a fit may need only one.
class Libraries {
 public:
  explicit Libraries(const Stream& stream) : stream_(stream) {}

  // out (m × n) = aᵀ b, where a is k × m and b is k × n.
  void multiply_transposed(int64_t m, int64_t n, int64_t k, const double* a, const double* b,
                           double* out);
  // out (m × n) += a b, where a is m × k and b is k × n.
  void add_product(int64_t m, int64_t n, int64_t k, const double* a, const double* b, double* out);
  // The upper triangle of out (n × n) += a aᵀ, where a is n × k.
  void add_gram(int64_t n, int64_t k, const double* a, double* out);
  // out = matrix × vector
  void multiply(const DeviceCsr& matrix, const double* vector, double* out);

 private:
  cublasHandle_t blas();
  cusparseHandle_t sparse();

  const Stream& stream_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Owned<cusparseHandle_t, cusparseDestroy> sparse_;
  Memory sparse_scratch_;
};

}  // namespace glmfeed::cuda
