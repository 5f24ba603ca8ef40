// The matrix products that cuBLAS and cuSPARSE do. Dense matrices lie column by column, unpadded.
#pragma once

#include "trainer/backend/cuda/device_batch.hpp"
#include "trainer/backend/cuda/runtime.hpp"

namespace glmfeed::trainer::cuda {

// Both libraries repeat their bits as they are used here: on one stream, and with algorithms that
// need no atomics. Each is loaded on first use, since that takes up to seconds and a fit may need
// only one, or neither.
class Libraries {
 public:
  explicit Libraries(const Stream& stream);
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;
  ~Libraries();

  // out (m × n) = aᵀ b, where a is k × m and b is k × n, with columns `b_stride` apart.
  void multiply_transposed(int64_t m, int64_t n, int64_t k, const double* a, const double* b,
                           int64_t b_stride, double* out);
  // out (m × n) += a b, where a is m × k and b is k × n.
  void add_product(int64_t m, int64_t n, int64_t k, const double* a, const double* b, double* out);
  // The upper triangle of out (n × n) += a aᵀ, where a is n × k.
  void add_gram(int64_t n, int64_t k, const double* a, double* out);
  // out = matrix × vector. Every array must start at a multiple of 16 bytes.
  void multiply(const DeviceCsr& matrix, const double* vector, double* out);

 private:
  class Blas;
  class Sparse;
  Blas& blas();

  const Stream& stream_;
  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Sparse> sparse_;
};

}  // namespace glmfeed::trainer::cuda
