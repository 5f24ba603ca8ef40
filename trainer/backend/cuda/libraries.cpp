#include "trainer/backend/cuda/libraries.hpp"

#include <cublas_v2.h>
#include <cusparse.h>

#include "base/shared_library.hpp"

// Declares a member that points to a function of `library_`. The headers turn some names into
// versioned ones, so the name is expanded before it is quoted.
#define GLMFEED_QUOTED(text) #text
#define GLMFEED_FUNCTION(member, name) \
  decltype(name)* const member = library_.find<decltype(name)>(GLMFEED_QUOTED(name))

namespace glmfeed::trainer::cuda {
namespace {

constexpr double one = 1;
constexpr double zero = 0;

SharedLibrary load(std::string_view name, int version) {
  try {
    return SharedLibrary(fmt::format("lib{}.so.{}", name, version));
  } catch (const Error& error) {
    throw run_error("{}; install the CUDA toolkit's libraries, or NVIDIA's pip package of {}",
                    error.what(), name);
  }
}

}  // namespace

class Libraries::Blas {
  SharedLibrary library_ = load("cublas", CUBLAS_VER_MAJOR);

 public:
  GLMFEED_FUNCTION(status_text, cublasGetStatusString);
  GLMFEED_FUNCTION(create, cublasCreate);
  GLMFEED_FUNCTION(destroy, cublasDestroy);
  GLMFEED_FUNCTION(set_stream, cublasSetStream);
  GLMFEED_FUNCTION(gemm, cublasDgemm_64);
  GLMFEED_FUNCTION(syrk, cublasDsyrk_64);

  explicit Blas(const Stream& stream) {
    cublasHandle_t handle = nullptr;
    check(create(&handle));
    handle_.reset(handle);
    call(set_stream, stream.get());
  }

  // With the handle before the arguments.
  void call(auto* function, auto... arguments) const {
    check(function(handle_.get(), arguments...));
  }

 private:
  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) throw run_error("cuBLAS failed: {}", status_text(status));
  }

  Owned<cublasHandle_t, cublasStatus_t> handle_{nullptr, destroy};
};

class Libraries::Sparse {
 public:
  explicit Sparse(const Stream& stream) : stream_(stream) {
    cusparseHandle_t handle = nullptr;
    check(create_(&handle));
    handle_.reset(handle);
    check(set_stream_(handle, stream.get()));
  }

  // One vector at a time, since no product of cuSPARSE with many vectors promises a fixed order.
  void multiply(const DeviceCsr& matrix, const double* vector, double* out) {
    cusparseConstSpMatDescr_t a = nullptr;
    check(describe_matrix_(&a, matrix.rows, matrix.columns, matrix.count, matrix.offsets,
                           matrix.indices, matrix.values, CUSPARSE_INDEX_64I, CUSPARSE_INDEX_64I,
                           CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    const Owned<cusparseConstSpMatDescr_t, cusparseStatus_t> owned_a(a, destroy_matrix_);
    cusparseConstDnVecDescr_t x = nullptr;
    check(describe_input_(&x, matrix.columns, vector, CUDA_R_64F));
    const Owned<cusparseConstDnVecDescr_t, cusparseStatus_t> owned_x(x, destroy_vector_);
    cusparseDnVecDescr_t y = nullptr;
    check(describe_output_(&y, matrix.rows, out, CUDA_R_64F));
    const Owned<cusparseConstDnVecDescr_t, cusparseStatus_t> owned_y(y, destroy_vector_);

    // Nothing promises that a factor of 0 wipes out a NaN that was there.
    stream_.zero(out, matrix.rows);
    const auto call = [&](auto* function, auto* last) {
      check(function(handle_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a, x, &zero, y,
                     CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2, last));
    };
    size_t buffer_bytes = 0;
    call(size_buffer_, &buffer_bytes);
    call(multiply_, buffer_.reserve<std::byte>(static_cast<int64_t>(buffer_bytes) + 1));
  }

 private:
  void check(cusparseStatus_t status) const {
    if (status == CUSPARSE_STATUS_SUCCESS) return;
    throw run_error("cuSPARSE failed: {}", status_text_(status));
  }

  SharedLibrary library_ = load("cusparse", CUSPARSE_VER_MAJOR);
  GLMFEED_FUNCTION(status_text_, cusparseGetErrorString);
  GLMFEED_FUNCTION(create_, cusparseCreate);
  GLMFEED_FUNCTION(destroy_, cusparseDestroy);
  GLMFEED_FUNCTION(set_stream_, cusparseSetStream);
  GLMFEED_FUNCTION(describe_matrix_, cusparseCreateConstCsr);
  GLMFEED_FUNCTION(destroy_matrix_, cusparseDestroySpMat);
  GLMFEED_FUNCTION(describe_input_, cusparseCreateConstDnVec);
  GLMFEED_FUNCTION(describe_output_, cusparseCreateDnVec);
  GLMFEED_FUNCTION(destroy_vector_, cusparseDestroyDnVec);
  GLMFEED_FUNCTION(size_buffer_, cusparseSpMV_bufferSize);
  GLMFEED_FUNCTION(multiply_, cusparseSpMV);

  const Stream& stream_;
  Owned<cusparseHandle_t, cusparseStatus_t> handle_{nullptr, destroy_};
  Memory buffer_{stream_};  // It comes out of the share of the card that is left to the libraries.
};

#undef GLMFEED_FUNCTION
#undef GLMFEED_QUOTED

Libraries::Libraries(const Stream& stream) : stream_(stream) {}
Libraries::~Libraries() = default;

Libraries::Blas& Libraries::blas() {
  if (!blas_) blas_ = std::make_unique<Blas>(stream_);
  return *blas_;
}

void Libraries::multiply_transposed(int64_t m, int64_t n, int64_t k, const double* a,
                                    const double* b, int64_t b_stride, double* out) {
  blas().call(blas().gemm, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &one, a, k, b, b_stride, &zero, out,
              m);
}

void Libraries::add_product(int64_t m, int64_t n, int64_t k, const double* a, const double* b,
                            double* out) {
  blas().call(blas().gemm, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a, m, b, k, &one, out, m);
}

void Libraries::add_gram(int64_t n, int64_t k, const double* a, double* out) {
  blas().call(blas().syrk, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, n, k, &one, a, n, &one, out, n);
}

void Libraries::multiply(const DeviceCsr& matrix, const double* vector, double* out) {
  if (!sparse_) sparse_ = std::make_unique<Sparse>(stream_);
  sparse_->multiply(matrix, vector, out);
}

}  // namespace glmfeed::trainer::cuda
