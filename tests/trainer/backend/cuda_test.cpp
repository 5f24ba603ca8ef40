// The CUDA back end's slots and cache, on the stand-in. The conformance suite checks its sums.
#include <cublas_v2.h>

#include <latch>

#include "stand_in.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/backend/device/cuda_module.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

using Batches = std::vector<std::shared_ptr<const Batch>>;

class SmallCard {
 public:
  explicit SmallCard(int64_t bytes) { stand_in::configure({.memory_bytes = bytes}); }
  SmallCard(const SmallCard&) = delete;
  SmallCard& operator=(const SmallCard&) = delete;
  ~SmallCard() { stand_in::configure({}); }
};

std::unique_ptr<Evaluator> make_cuda(const CudaSettings& settings) {
  return glmfeed_cuda_module()->make_evaluator(settings);
}

Batches numbered_batches(int64_t count, int64_t rows, int64_t features,
                         Layout layout = Layout::dense) {
  Batches batches;
  for (int64_t i = 0; i < count; ++i) {
    Batch batch = *make_batch(random_matrix(rows, features, i), random_matrix(rows, 1, 1000 + i),
                              rows, DType::float64, layout);
    batch.slice.batch = i;
    batches.push_back(std::make_shared<Batch>(std::move(batch)));
  }
  return batches;
}

Query one_column(int64_t features, Terms terms) {
  return {Family::gaussian,
          Rows::all,
          std::vector<double>(features),
          {{terms, 0, {}, random_matrix(1, features + 1, 5)[0]}}};
}

ColumnSums make_pass(Evaluator& evaluator, const Query& query, const Batches& batches) {
  evaluator.begin(query);
  for (const auto& batch : batches) {
    evaluator.holds(batch->slice) ? evaluator.add_held(batch->slice) : evaluator.add(batch);
  }
  return evaluator.finish().columns[0];
}

int64_t count_held(const Evaluator& evaluator, const Batches& batches) {
  return std::ranges::count_if(batches,
                               [&](const auto& batch) { return evaluator.holds(batch->slice); });
}

TEST_CASE("A ring of slots streams many batches with no device-wide wait") {
  const Batches batches = numbered_batches(12, 30, 5);
  const Query query = one_column(5, GENERATE(Terms::gradient, Terms::hessian));
  const auto evaluator = make_cuda({.slots = 3, .cache = false});
  const stand_in::Counts before = stand_in::counts();
  const double loss = make_pass(*evaluator, query, batches).loss;
  const stand_in::Counts after = stand_in::counts();
  CHECK(loss == Approx(make_pass(*make_reference_evaluator(), query, batches).loss).epsilon(1e-13));
  CHECK(after.pinned_uploads - before.pinned_uploads == 12);
  CHECK(after.pinned_buffers - before.pinned_buffers == 3);
  CHECK(after.device_wide_waits == before.device_wide_waits);
}

TEST_CASE("An upload does not wait for the compute of earlier batches") {
  const auto evaluator = make_cuda({.slots = 2});
  const int64_t before = stand_in::counts().overtaken_launches;
  make_pass(*evaluator, one_column(5, Terms::gradient), numbered_batches(4, 30, 5));
  CHECK(stand_in::counts().overtaken_launches - before >= 2);
}

TEST_CASE("A batch's lease is given back once it is uploaded, with no further call") {
  const auto batch = numbered_batches(1, 30, 5)[0];
  const auto evaluator = make_cuda({});
  std::latch released(1);
  int64_t uploads = stand_in::counts().pinned_uploads;
  evaluator->begin(one_column(5, Terms::gradient));
  evaluator->add({batch.get(), [&](const Batch* /*batch*/) {
                    uploads = stand_in::counts().pinned_uploads - uploads;
                    released.count_down();
                  }});
  released.wait();
  CHECK(uploads == 1);
  CHECK(evaluator->finish().rows == 30);
}

TEST_CASE("Cached batches cross the bus once, and many share a launch") {
  const Batches batches = numbered_batches(130, 1, 2);
  const Query query = one_column(2, Terms::gradient);
  const auto evaluator = make_cuda({});
  const ColumnSums first = make_pass(*evaluator, query, batches);
  const stand_in::Counts before = stand_in::counts();
  CHECK(make_pass(*evaluator, query, batches).gradient == first.gradient);
  CHECK(stand_in::counts().pinned_uploads == before.pinned_uploads);
  CHECK(stand_in::counts().launches - before.launches == 4);  // Two runs of batches, and two folds.
}

TEST_CASE("Short of memory, it streams the rest and no bit changes") {
  const auto [layout, terms, memory_bytes] =
      GENERATE(table<Layout, Terms, int64_t>({{Layout::dense, Terms::gradient, 400'000},
                                              {Layout::dense, Terms::hessian, 400'000},
                                              {Layout::csr, Terms::diagonal, 1'000'000}}));
  const Batches batches = numbered_batches(10, 100, 40, layout);
  const Query query = one_column(40, terms);
  CudaSettings settings{.slots = 2, .cache = false, .panel_bytes = 24 * kibibyte};
  const ColumnSums streamed = make_pass(*make_cuda(settings), query, batches);

  const SmallCard card(memory_bytes);
  settings.cache = true;
  const auto evaluator = make_cuda(settings);
  for (int pass = 0; pass < 2; ++pass) {
    const ColumnSums sums = make_pass(*evaluator, query, batches);
    CHECK(sums.loss == streamed.loss);
    CHECK(sums.gradient == streamed.gradient);
    CHECK(sums.curvature == streamed.curvature);
    CHECK(count_held(*evaluator, batches) > 0);
    CHECK(count_held(*evaluator, batches) < 10);
  }
}

TEST_CASE("The cache makes room for a Hessian, and what cannot fit is refused") {
  const SmallCard card(1'000'000);
  const Batches batches = numbered_batches(40, 10, 250);
  const auto evaluator = make_cuda({.slots = 2});
  const double loss = make_pass(*evaluator, one_column(250, Terms::gradient), batches).loss;
  const int64_t held = count_held(*evaluator, batches);
  CHECK(make_pass(*evaluator, one_column(250, Terms::hessian), batches).loss == Approx(loss));
  CHECK(count_held(*evaluator, batches) < held);
  check_error([&] { evaluator->begin(one_column(400, Terms::hessian)); }, "the GPU has no room",
              Fault::run);
}

TEST_CASE("Batches that were centred otherwise are not used again") {
  const Batches batches = numbered_batches(1, 8, 3, Layout::csr);
  Query query = one_column(3, Terms::gradient);
  const auto evaluator = make_cuda({});
  make_pass(*evaluator, query, batches);
  query.centre[1] = 7;
  CHECK(make_pass(*evaluator, query, batches).loss ==
        Approx(make_pass(*make_reference_evaluator(), query, batches).loss));
}

TEST_CASE("The stand-in copies late, and refuses wrong leading dimensions") {
  const cuda::Stream stream;
  cuda::Memory pinned(cuda::Memory::Place::pinned);
  cuda::Memory device;
  auto* matrix = device.reserve<double>(32);
  *pinned.reserve<double>(1) = 1;
  stream.copy(matrix, pinned.data<double>(), sizeof(double), cudaMemcpyHostToDevice);
  *pinned.data<double>() = 2;
  std::vector<double> arrived(1);
  stream.download(arrived, matrix);
  CHECK(arrived[0] == 2);

  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  const cuda::Owned<cublasHandle_t, cublasDestroy> owner(handle);
  cublasSetStream(handle, stream.get());
  const double one = 1;
  const auto multiply = [&](cublasOperation_t op, int64_t lda) {  // 2 x 3 times 3 x 1
    return cublasDgemm_64(handle, op, CUBLAS_OP_N, 2, 1, 3, &one, matrix, lda, matrix, 3, &one,
                          matrix + 30, 2);
  };
  CHECK(multiply(CUBLAS_OP_N, 2) == CUBLAS_STATUS_SUCCESS);
  CHECK(multiply(CUBLAS_OP_T, 2) == CUBLAS_STATUS_INVALID_VALUE);
  CHECK(multiply(CUBLAS_OP_T, 3) == CUBLAS_STATUS_SUCCESS);
  CHECK(multiply(CUBLAS_OP_N, 16) == CUBLAS_STATUS_INVALID_VALUE);  // Past the allocation's end.
}

}  // namespace
}  // namespace glmfeed::test
