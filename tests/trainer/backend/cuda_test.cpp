// The CUDA back end's slots and cache, on the stand-in. The conformance suite checks its sums.
#include <cmath>
#include <future>
#include <latch>

#include "design/basis.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"
#include "support/small_card.hpp"
#include "trainer/backend/device/cuda_module.hpp"
#include "trainer/backend/reference/reference.hpp"

namespace glmfeed::test {
namespace {

using Batches = std::vector<std::shared_ptr<const data::Batch>>;

std::unique_ptr<trainer::Evaluator> make_cuda(const trainer::CudaSettings& settings) {
  return glmfeed_cuda_module()->make_evaluator(settings);
}

Batches batches_of(const std::vector<int64_t>& rows, int64_t features, data::Layout layout) {
  Batches batches;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    data::Batch batch =
        *make_batch(random_matrix(rows[i], features, i), random_matrix(rows[i], 1, 1000 + i),
                    rows[i], data::DType::float64, layout);
    batch.slice.batch = i;
    batches.push_back(std::make_shared<data::Batch>(std::move(batch)));
  }
  return batches;
}

Batches numbered_batches(int64_t count, int64_t rows, int64_t features,
                         data::Layout layout = data::Layout::dense) {
  return batches_of(std::vector(count, rows), features, layout);
}

trainer::Query one_column(int64_t features, trainer::SumsWanted wanted) {
  return {trainer::Family::gaussian,
          trainer::Rows::all,
          std::vector<double>(features),
          {{wanted, 0, {}, random_matrix(1, features + 1, 5)[0]}}};
}

trainer::ColumnSums make_pass(trainer::Evaluator& evaluator, const trainer::Query& query,
                              const Batches& batches) {
  evaluator.begin(query);
  for (const auto& batch : batches) {
    evaluator.holds(batch->slice) ? evaluator.add_held(batch->slice) : evaluator.add(batch);
  }
  return evaluator.finish().columns[0];
}

double reference_loss(const trainer::Query& query, const Batches& batches) {
  return make_pass(*trainer::make_reference_evaluator(), query, batches).loss;
}

int64_t count_held(const trainer::Evaluator& evaluator, const Batches& batches) {
  return std::ranges::count_if(batches,
                               [&](const auto& batch) { return evaluator.holds(batch->slice); });
}

TEST_CASE("A ring of slots streams many batches with no device-wide wait") {
  const Batches batches = numbered_batches(12, 30, 5);
  const trainer::Query query =
      one_column(5, GENERATE(trainer::SumsWanted::gradient, trainer::SumsWanted::hessian));
  const auto evaluator = make_cuda({.slots = 3, .cache = false});
  const stand_in::Counts before = stand_in::counts();
  const double loss = make_pass(*evaluator, query, batches).loss;
  const stand_in::Counts after = stand_in::counts();
  CHECK(loss == Approx(reference_loss(query, batches)).epsilon(1e-13));
  CHECK(after.pinned_uploads - before.pinned_uploads == 12);
  CHECK(after.pinned_buffers - before.pinned_buffers == 3);
  CHECK(after.device_wide_waits == before.device_wide_waits);
}

TEST_CASE("An upload does not wait for the compute of earlier batches") {
  const auto evaluator = make_cuda({.slots = 2});
  const int64_t before = stand_in::counts().overtaken_launches;
  make_pass(*evaluator, one_column(5, trainer::SumsWanted::gradient), numbered_batches(4, 30, 5));
  CHECK(stand_in::counts().overtaken_launches - before >= 2);
}

TEST_CASE("A batch's lease is given back once it is uploaded, with no further call") {
  const auto batch = numbered_batches(1, 30, 5)[0];
  const auto evaluator = make_cuda({});
  std::latch released(1);
  int64_t uploads = stand_in::counts().pinned_uploads;
  evaluator->begin(one_column(5, trainer::SumsWanted::gradient));
  evaluator->add({batch.get(), [&](const data::Batch* /*batch*/) {
                    uploads = stand_in::counts().pinned_uploads - uploads;
                    released.count_down();
                  }});
  released.wait();
  CHECK(uploads == 1);
  CHECK(evaluator->finish().rows == 30);
}

TEST_CASE("Cached batches cross the bus once, and many share a launch") {
  const Batches batches = numbered_batches(130, 1, 2);
  const trainer::Query query = one_column(2, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({});
  const trainer::ColumnSums first = make_pass(*evaluator, query, batches);
  const stand_in::Counts before = stand_in::counts();
  CHECK(make_pass(*evaluator, query, batches).gradient == first.gradient);
  CHECK(stand_in::counts().pinned_uploads == before.pinned_uploads);
  CHECK(stand_in::counts().launches - before.launches == 4);  // Two runs of batches, and two folds.
}

TEST_CASE("Short of memory, it streams the rest and no bit changes") {
  const auto [layout, wanted, memory_bytes] =
      GENERATE(table<data::Layout, trainer::SumsWanted, int64_t>(
          {{data::Layout::dense, trainer::SumsWanted::gradient, 400'000},
           {data::Layout::dense, trainer::SumsWanted::hessian, 400'000},
           {data::Layout::csr, trainer::SumsWanted::diagonal, 1'000'000}}));
  const Batches batches = numbered_batches(10, 100, 40, layout);
  const trainer::Query query = one_column(40, wanted);
  trainer::CudaSettings settings{.slots = 2, .cache = false, .panel_bytes = 24 * kibibyte};
  const trainer::ColumnSums streamed = make_pass(*make_cuda(settings), query, batches);

  const SmallCard card(memory_bytes);
  settings.cache = true;
  const auto evaluator = make_cuda(settings);
  for (int pass = 0; pass < 2; ++pass) {
    const trainer::ColumnSums sums = make_pass(*evaluator, query, batches);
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
  const double loss =
      make_pass(*evaluator, one_column(250, trainer::SumsWanted::gradient), batches).loss;
  const int64_t held = count_held(*evaluator, batches);
  CHECK(make_pass(*evaluator, one_column(250, trainer::SumsWanted::hessian), batches).loss ==
        Approx(loss));
  CHECK(count_held(*evaluator, batches) < held);
  check_error([&] { evaluator->begin(one_column(400, trainer::SumsWanted::hessian)); },
              "the GPU has no room", Fault::run);
}

TEST_CASE("Batches that were centred otherwise are not used again") {
  const Batches batches = numbered_batches(1, 8, 3, data::Layout::csr);
  trainer::Query query = one_column(3, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({});
  make_pass(*evaluator, query, batches);
  query.centre[1] = 7;
  CHECK(make_pass(*evaluator, query, batches).loss == Approx(reference_loss(query, batches)));
}

TEST_CASE("cuSPARSE gets aligned arrays when rows, features and stored columns are odd") {
  const SmallCard card(gibibyte);
  const int64_t features = GENERATE(6, 7);
  const Batches batches = numbered_batches(2, 67, features, data::Layout::csr);
  trainer::Query query = one_column(features, trainer::SumsWanted::diagonal);
  query.columns.resize(2, query.columns[0]);
  CHECK(make_pass(*make_cuda({}), query, batches).loss == Approx(reference_loss(query, batches)));
}

TEST_CASE("A query may be dropped as soon as it is begun") {
  const Batches batches = numbered_batches(1, 8, 50);
  const trainer::Query query = one_column(50, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({});
  evaluator->begin(trainer::Query(query));
  // These take the place of whatever `begin` has freed.
  std::vector<std::vector<double>> litter;
  for (size_t size = 1; size < 300; ++size) litter.emplace_back(size, NAN);
  evaluator->add(batches[0]);
  CHECK(evaluator->finish().columns[0].loss == Approx(reference_loss(query, batches)));
}

TEST_CASE("Memory that grows for a larger batch is not freed under the batches before") {
  const SmallCard card(gibibyte);
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const trainer::Query query =
      one_column(5, GENERATE(trainer::SumsWanted::gradient, trainer::SumsWanted::hessian));
  const Batches batches = batches_of({10, 10, 200, 200, 900}, 5, layout);
  CHECK(make_pass(*make_cuda({.slots = 2, .cache = false}), query, batches).loss ==
        Approx(reference_loss(query, batches)));
}

TEST_CASE("All work is on the card that the caller chose, whichever is current later") {
  const SmallCard card(gibibyte);
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const Batches batches = numbered_batches(3, 30, 5, layout);
  const trainer::Query query = one_column(5, trainer::SumsWanted::diagonal);
  const double expected = reference_loss(query, batches);
  const stand_in::Counts before = stand_in::counts();
  std::unique_ptr<trainer::Evaluator> evaluator;
  std::async(std::launch::async, [&] {
    cudaSetDevice(1);
    evaluator = make_cuda({.cache = false, .card = 1});
    CHECK(make_pass(*evaluator, query, batches).loss == Approx(expected));
  }).get();
  CHECK(stand_in::counts().uses[0] == before.uses[0]);

  CHECK(make_pass(*evaluator, query, batches).loss == Approx(expected));
  CHECK(stand_in::counts().device_bytes[0] == before.device_bytes[0]);
  evaluator.reset();
  CHECK(stand_in::current_card() == 0);
  CHECK(stand_in::counts().device_bytes == before.device_bytes);
}

TEST_CASE("The cache leaves room for the scratch of many sparse or spike columns", "[large]") {
  const bool is_spikes = GENERATE(false, true);
  Batches batches = numbered_batches(40, 100, 3, data::Layout::csr);
  trainer::Query narrow = one_column(3, trainer::SumsWanted::gradient);
  if (is_spikes) {
    narrow = one_column(4, trainer::SumsWanted::gradient);
    narrow.design =
        design::Design({design::Term::history(design::make_basis("bspline:4", 5, ""), 1)});
    for (auto& batch : batches) {
      data::Batch events = *make_event_batch(100, 1, 1, 5, 0, 0.9, 100);
      events.slice = batch->slice;
      batch = std::make_shared<data::Batch>(std::move(events));
    }
  }
  trainer::Query wide = narrow;
  wide.columns.resize(30, narrow.columns[0]);  // They need 48 KB, and their own sums 25.
  const SmallCard card(is_spikes ? 160'000 : 200'000);
  const auto evaluator = make_cuda({.slots = 2, .panel_bytes = kibibyte});
  if (GENERATE(false, true)) make_pass(*evaluator, narrow, batches);
  CHECK(make_pass(*evaluator, wide, batches).loss == Approx(reference_loss(narrow, batches)));
  CHECK(count_held(*evaluator, batches) > 0);
  CHECK(count_held(*evaluator, batches) < 40);
}

TEST_CASE("A large batch late in the first pass takes its room from the cache") {
  std::vector<int64_t> rows(40, 20);
  rows.push_back(500);
  const Batches batches = batches_of(rows, 5, data::Layout::csr);
  const trainer::Query query = one_column(5, trainer::SumsWanted::diagonal);
  const SmallCard card(200'000);
  const auto evaluator = make_cuda({.slots = 2, .panel_bytes = kibibyte});
  CHECK(make_pass(*evaluator, query, batches).loss == Approx(reference_loss(query, batches)));
}

}  // namespace
}  // namespace glmfeed::test
