// The CUDA back end's slots and cache, on the stand-in. The conformance suite checks its sums.
#include <algorithm>
#include <cmath>
#include <future>
#include <latch>

#include "base/serializer.hpp"
#include "data/rows.hpp"
#include "design/basis.hpp"
#include "support/catch.hpp"
#include "support/configured_cards.hpp"
#include "support/conformance.hpp"
#include "support/cuda_passes.hpp"
#include "support/data.hpp"
#include "support/sample_rows.hpp"
#include "trainer/backend/reference/reference.hpp"
#include "trainer/query/multinomial.hpp"

namespace glmfeed::test {
namespace {

trainer::ColumnSums make_pass(trainer::Evaluator& evaluator, const trainer::Query& query,
                              const Batches& batches) {
  return sweep(evaluator, query, batches).columns[0];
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
  const auto evaluator = make_cuda({.slots = 3, .cache = false, .group_bytes = 3 * kibibyte});
  make_pass(*evaluator, query, batches);  // The tables and the scratch grow.
  make_pass(*evaluator, query, batches);
  const stand_in::Counts before = stand_in::counts();
  const double loss = make_pass(*evaluator, query, batches).loss;
  const stand_in::Counts after = stand_in::counts();
  CHECK(loss == Approx(reference_loss(query, batches)).epsilon(1e-13));
  CHECK(after.pinned_buffers == before.pinned_buffers);
  CHECK(after.device_wide_waits == before.device_wide_waits);
}

TEST_CASE("An upload does not wait for the compute of earlier batches") {
  const auto evaluator = make_cuda({.slots = 2, .cache = GENERATE(false, true), .group_bytes = 1});
  const int64_t before = stand_in::counts().overtaken_launches;
  make_pass(*evaluator, one_column(5, trainer::SumsWanted::gradient), numbered_batches(4, 30, 5));
  CHECK(stand_in::counts().overtaken_launches - before >= 3);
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

TEST_CASE("A batch that is larger than the pinned ring arrives whole") {
  const Batches batches = numbered_batches(1, 1400, 500);
  REQUIRE(batches[0]->bytes() > 5 * mebibyte);
  const trainer::Query query = one_column(500, trainer::SumsWanted::gradient);
  check_same(query, sweep(*make_cuda({}), query, batches),
             sweep(*trainer::make_reference_evaluator(), query, batches));
}

TEST_CASE("In a long tile, a thread applies the link to several rows") {
  using enum trainer::SumsWanted;
  const bool has_classes = GENERATE(false, true);
  const SampleRows rows(SampleForm::dense, 1, 7001);
  trainer::Query query = rows.query({gradient, max_predictor_change, product, diagonal, product});
  if (has_classes) {
    query.likelihood = trainer::Family::multinomial;
    query.columns.clear();
    trainer::add_columns({diagonal, 0, {}, random_matrix(1, 3 * (query.features() + 1), 5)[0]},
                         std::vector<double>{0, 1, 2}, query);
  }
  check_same(query, sweep(*make_cuda({}), query, rows.batches),
             sweep(*trainer::make_reference_evaluator(), query, rows.batches));
}

TEST_CASE("A card that is short of memory streams the rest, and no bit changes") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const trainer::Query query =
      one_column(40, GENERATE(trainer::SumsWanted::gradient, trainer::SumsWanted::hessian));
  const Batches batches = numbered_batches(40, layout == data::Layout::csr ? 30 : 50, 40, layout);
  const ConfiguredCards cards({.memory_bytes = 600'000});
  const trainer::ColumnSums streamed =
      make_pass(*make_cuda({.slots = 2, .cache = false}), query, batches);
  const auto evaluator = make_cuda({.slots = 2});
  for (int pass = 0; pass < 2; ++pass) {
    const trainer::ColumnSums sums = make_pass(*evaluator, query, batches);
    CHECK(sums.loss == streamed.loss);
    CHECK(sums.gradient == streamed.gradient);
    CHECK(sums.curvature == streamed.curvature);
    CHECK(count_held(*evaluator, batches) > 0);
    CHECK(count_held(*evaluator, batches) < 40);
  }
}

TEST_CASE("The cache makes room for a Hessian, and what cannot fit is refused") {
  const ConfiguredCards cards({.memory_bytes = 1'000'000});
  const Batches batches = numbered_batches(40, 10, 250);
  const auto evaluator = make_cuda({.slots = 2});
  const double loss =
      make_pass(*evaluator, one_column(250, trainer::SumsWanted::gradient), batches).loss;
  const int64_t held = count_held(*evaluator, batches);
  CHECK(make_pass(*evaluator, one_column(250, trainer::SumsWanted::hessian), batches).loss ==
        Approx(loss));
  CHECK(count_held(*evaluator, batches) < held);
  check_error([&] { evaluator->begin(one_column(600, trainer::SumsWanted::hessian)); },
              "the GPU has no room", Fault::run);
}

TEST_CASE("Held batches serve any centre") {
  const Batches batches = numbered_batches(1, 8, 3, data::Layout::csr);
  trainer::Query query = one_column(3, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({});
  make_pass(*evaluator, query, batches);
  query.centre[1] = 7;
  CHECK(make_pass(*evaluator, query, batches).loss == Approx(reference_loss(query, batches)));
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
  const ConfiguredCards cards({.memory_bytes = gibibyte});
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const trainer::Query query =
      one_column(5, GENERATE(trainer::SumsWanted::gradient, trainer::SumsWanted::hessian));
  const Batches batches = batches_of({10, 10, 200, 200, 900}, 5, layout);
  CHECK(
      make_pass(*make_cuda({.slots = 2, .cache = false, .group_bytes = 1}), query, batches).loss ==
      Approx(reference_loss(query, batches)));
}

TEST_CASE("All work is on the card that the caller chose, whichever is current later") {
  const ConfiguredCards cards({.memory_bytes = gibibyte});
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
  Batches batches = numbered_batches(100, 100, 3, data::Layout::csr);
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
  wide.columns.resize(30, narrow.columns[0]);
  const ConfiguredCards cards({.memory_bytes = 300'000});
  const auto evaluator = make_cuda({.slots = 2});
  if (GENERATE(false, true)) make_pass(*evaluator, narrow, batches);
  CHECK(make_pass(*evaluator, wide, batches).loss == Approx(reference_loss(narrow, batches)));
  CHECK(count_held(*evaluator, batches) > 0);
  CHECK(count_held(*evaluator, batches) < 100);
}

TEST_CASE("A large batch late in the first pass takes its room from the cache") {
  std::vector<int64_t> rows(100, 20);
  rows.push_back(500);
  const Batches batches = batches_of(rows, 5, data::Layout::csr);
  const trainer::Query query = one_column(5, trainer::SumsWanted::diagonal);
  const ConfiguredCards cards({.memory_bytes = 200'000});
  const auto evaluator = make_cuda({.slots = 2});
  CHECK(make_pass(*evaluator, query, batches).loss == Approx(reference_loss(query, batches)));
}

TEST_CASE("Several cards take fixed shares, whichever batches they hold") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const Batches batches = numbered_batches(7, 30, 5, layout);
  const trainer::Query query = one_column(5, trainer::SumsWanted::hessian);
  const trainer::ColumnSums streamed =
      make_pass(*make_cuda({.cache = false, .cards = 2, .group_bytes = 3000}), query, batches);
  CHECK(streamed.loss == Approx(reference_loss(query, batches)).epsilon(1e-13));
  const stand_in::Counts before = stand_in::counts();
  const auto evaluator = make_cuda({.cards = 2, .group_bytes = 3000});
  make_pass(*evaluator, query, {batches[3], batches[4]});
  for (int pass = 0; pass < 2; ++pass)
    CHECK(make_pass(*evaluator, query, batches).curvature == streamed.curvature);
  for (const int card : {0, 1})
    CHECK(stand_in::counts().device_bytes.at(card) > before.device_bytes.at(card));
  check_error([] { make_cuda({.cards = 3}); }, "the NVIDIA driver shows 2", Fault::run);
}

TEST_CASE("A sweep over two cards that is saved and restored keeps its bits") {
  const Batches batches = numbered_batches(41, 30, 5);
  const trainer::Query query = one_column(5, trainer::SumsWanted::diagonal);
  const auto evaluator = make_cuda({.cards = 2, .group_bytes = 1});
  int64_t covered = 0;
  const auto list = [&](Fields& field) {
    field.raw("sums", [&](Fields& map) { covered = evaluator->list_partial_sums(map); });
  };
  evaluator->begin(query);
  for (const auto& batch : batches) evaluator->add(batch);
  const std::string saved = Fields::save(list);
  const trainer::Sums whole = evaluator->finish();
  evaluator->begin(query);
  Fields::load(saved, "the sums", list);
  REQUIRE(covered == 32);
  for (const auto& batch : std::span(batches).subspan(covered)) evaluator->add_held(batch->slice);
  const trainer::Sums resumed = evaluator->finish();
  CHECK(resumed.rows == whole.rows);
  CHECK(resumed.columns[0].curvature == whole.columns[0].curvature);
}

TEST_CASE("A code that is no level, or a pair of levels that was not listed, is refused") {
  const SampleRows rows(SampleForm::table, 1, 50);
  trainer::Query query = rows.query({trainer::SumsWanted::level_pairs});
  trainer::CrossTables tables = trainer::empty_cross_tables(trainer::TableLayout(rows.design));
  tables[0].partners = {0};
  tables[0].starts.back() = 1;
  query.cross_tables = std::make_shared<trainer::CrossTables>(tables);
  check_error([&] { sweep(*make_cuda({}), query, rows.batches); }, "a pair of levels", Fault::run);

  std::vector terms(rows.design.terms().begin(), rows.design.terms().end());
  terms.back().levels = 3;
  terms.back().size = 2;
  query = one_column(design::Design(terms).features, trainer::SumsWanted::gradient);
  query.design = design::Design(terms);
  check_error([&] { sweep(*make_cuda({}), query, rows.batches); }, "no level", Fault::run);
}

TEST_CASE("Part of a held batch is summed where it lies, to the same bits") {
  const data::Layout layout = GENERATE(data::Layout::dense, data::Layout::csr);
  const Batches whole = numbered_batches(1, 300, 5, layout);
  data::Batch part{.slice = {0, 70, 200}, .schema = whole[0]->schema, .blocks = {{200}}};
  for (const data::Tensor& tensor : whole[0]->blocks[0].tensors)
    part.blocks[0].tensors.push_back(data::cut_rows(tensor, 70, 200));
  const Batches parts{std::make_shared<data::Batch>(part)};
  const trainer::Query query = one_column(5, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({});
  make_pass(*evaluator, query, whole);
  REQUIRE(evaluator->holds(part.slice));
  CHECK_FALSE(evaluator->holds({0, 200, 101}));
  CHECK(make_pass(*evaluator, query, parts).gradient ==
        make_pass(*make_cuda({}), query, parts).gradient);
}

TEST_CASE("A batch in shared memory is uploaded from there, if that can be pinned") {
  const bool can_pin = GENERATE(false, true);
  const ConfiguredCards cards({.fault = can_pin ? "" : "unpinnable"});
  data::Batch batch = *numbered_batches(1, 300, 5)[0];
  const Bytes x = batch.mapping = batch.blocks[0].tensors[0].values;
  const Batches batches{std::make_shared<data::Batch>(batch)};
  const trainer::Query query = one_column(5, trainer::SumsWanted::gradient);
  const auto evaluator = make_cuda({.cache = false});
  const int64_t before = stand_in::counts().registered_bytes;
  for (int pass = 0; pass < 2; ++pass)
    CHECK(make_pass(*evaluator, query, batches).loss == Approx(reference_loss(query, batches)));
  CHECK(stand_in::counts().registered_bytes - before == (can_pin ? 2 * x.size() : 0));
}

TEST_CASE("Only a card with weak float64 rounds early sums, also of a column far from zero") {
  const bool is_weak = GENERATE(false, true);
  const ConfiguredCards cards({.fault = is_weak ? "weak" : ""});
  Matrix x = random_matrix(700, 70, 1);
  for (auto& row : x) row[3] += 1e6;
  const Batches batches{make_batch(x, random_matrix(700, 1, 2), 300, data::DType::float32)};
  trainer::Query query =
      one_column(70, GENERATE(trainer::SumsWanted::gradient, trainer::SumsWanted::rough_hessian));
  query.centre[3] = 1e6 + 0.03;
  const trainer::ColumnSums exact = make_pass(*trainer::make_reference_evaluator(), query, batches);
  const auto evaluator = make_cuda({});
  CHECK(difference(make_pass(*evaluator, query, batches).gradient, exact.gradient) < 1e-13);
  query.columns[0].is_early = true;
  const trainer::ColumnSums early = make_pass(*evaluator, query, batches);
  CHECK(early.is_rounded == is_weak);
  CHECK((difference(early.gradient, exact.gradient) > 1e-13) == is_weak);
  CHECK(difference(early.gradient, exact.gradient) < 2e-6);
  CHECK(early.loss == Approx(exact.loss).epsilon(1e-6));
}

TEST_CASE("Tensor cores keep float32's accuracy in each entry, whatever the columns' scales") {
  constexpr int64_t features = 70;
  Matrix x = random_matrix(1500, features, 1);
  for (size_t row = 0; row < x.size(); ++row) {
    for (int64_t j = 0; j < features; ++j) x[row][j] *= std::pow(10.0, j % 25 - 12);
    x[row][1] *= row == 700 ? 1e9 : 1;
    x[row][2] = row % 300 == 0 ? 0.1 : 0;
    x[row][3] = 1.0 / 3;  // Its rounding errors all have one sign.
  }
  const Batches batches{make_batch(x, random_matrix(1500, 1, 2), 1500)};
  const trainer::Query query = one_column(features, trainer::SumsWanted::rough_hessian);
  const auto exact = make_pass(*trainer::make_reference_evaluator(), query, batches).curvature;
  const auto rough =
      make_pass(*make_cuda({.assumes_weak_float64 = true}), query, batches).curvature;
  // std::max would pass over a NaN.
  REQUIRE(std::ranges::all_of(rough, [](double value) { return std::isfinite(value); }));
  double worst = 0;
  for (int64_t a = 0; a <= features; ++a) {
    for (int64_t b = 0; b <= a; ++b) {
      const int64_t place = a * (features + 1) + b;
      const double scale = std::sqrt(exact[a * (features + 2)] * exact[b * (features + 2)]);
      worst = std::max(std::abs(rough[place] - exact[place]) / scale, worst);
    }
  }
  CHECK(worst < 5e-7);
  CHECK(worst > 1e-9);
  CHECK(difference(make_pass(*make_cuda({}), query, batches).curvature, exact) < 1e-13);
}

}  // namespace
}  // namespace glmfeed::test
