// What the CUDA back end may spend on uploads, launches and waits, as the stand-in counts them.
#include <filesystem>
#include <fstream>
#include <set>

#include "stand_in.hpp"
#include "support/catch.hpp"
#include "support/sample_rows.hpp"
#include "trainer/query/cross_tabulator.hpp"
#include "trainer/query/query_router.hpp"

namespace glmfeed::test {
namespace {

constexpr int64_t launches_per_tile = 8;

stand_in::Counts spent_on(const std::function<void()>& work) {
  const stand_in::Counts before = stand_in::counts();
  work();
  const stand_in::Counts after = stand_in::counts();
  return {.uploaded_bytes = after.uploaded_bytes - before.uploaded_bytes,
          .waits = after.waits - before.waits,
          .device_wide_waits = after.device_wide_waits - before.device_wide_waits,
          .launches = after.launches - before.launches};
}

// The queries of a fit, of a search of 4 folds by `width` / 4 alphas, and of `width` replicates.
std::vector<trainer::Query> queries_of(const SampleRows& rows, int32_t width) {
  using enum trainer::SumsWanted;
  std::vector queries{
      rows.query({gradient, max_predictor_change}), rows.query({rough_hessian, hessian}),
      rows.query(std::vector(width, diagonal)), rows.query(std::vector(width, gradient))};
  trainer::FoldRequest& folds = queries[2].folds;
  folds.assignment = std::make_shared<trainer::Folds>(trainer::Folds{trainer::FoldKind::random, 4});
  for (int32_t c = 0; c < width; ++c) {
    folds.choices.push_back(trainer::FoldChoice::without(c % 4));
    queries[3].columns[c].replicate = c;
  }
  if (!rows.design.has_levels()) return queries;
  trainer::CrossTabulator tabulator(rows.design, rows.catalog.rows(), 1);
  for (const auto& batch : rows.batches) tabulator.add(*batch);
  queries.emplace_back(rows.query({level_pairs, product, product})).cross_tables =
      tabulator.finish();
  return queries;
}

TEST_CASE("Each batch is uploaded once, and at little more than its size", "[cuda-budget]") {
  const SampleForm form = GENERATE(SampleForm::dense, SampleForm::sparse, SampleForm::table,
                                   SampleForm::spikes, SampleForm::spikes_with_curves);
  const SampleRows rows(form, 3, form == SampleForm::spikes ? 4000 : 400);
  const auto back_end = make_cuda({.cards = GENERATE(1, 2)});
  trainer::QueryRouter router(*back_end, rows.catalog, 1);
  const std::vector<trainer::Query> queries = queries_of(rows, 4);
  const auto shuffle =
      std::make_shared<data::RowShuffle>(rows.batches, data::Share{3, 0, 100, 1}, 6);
  const auto search = [&] {
    for (const trainer::Query& query : queries) sweep(router, query, rows.batches);
    router.begin(queries[0]);
    router.add_minibatch({shuffle, 0});
    router.finish();
  };
  // The second time, only the queries go up.
  const int64_t first = spent_on(search).uploaded_bytes;
  const int64_t of_rows = first - spent_on(search).uploaded_bytes;
  CHECK(of_rows >= rows.bytes() - 3 * 8 * 3);  // Joined CSR blocks need one offset fewer each.
  CHECK(of_rows <= rows.bytes() * 5 / 4);
  for (const auto& batch : rows.batches) CHECK(router.holds(batch->slice));
}

TEST_CASE("A cached pass takes a few launches and one wait, however many columns it has",
          "[cuda-budget]") {
  const SampleForm form =
      GENERATE(SampleForm::dense, SampleForm::sparse, SampleForm::table, SampleForm::spikes,
               SampleForm::busy_spikes, SampleForm::spikes_with_curves);
  const SampleRows rows(form, 30, 20);
  const auto back_end = make_cuda({});
  trainer::QueryRouter router(*back_end, rows.catalog, 1);
  for (const trainer::Query& query : queries_of(rows, GENERATE(4, 200))) {
    for (int pass = 0; pass < 2; ++pass) sweep(router, query, rows.batches);  // Memory grows.
    const stand_in::Counts spent = spent_on([&] { sweep(router, query, rows.batches); });
    CHECK(spent.launches > 0);
    CHECK(spent.launches <= launches_per_tile);
    CHECK(spent.waits == 1);
    CHECK(spent.device_wide_waits == 0);
  }
}

TEST_CASE("Work that is tiled to fit the scratch counts by its tiles, and still waits once",
          "[cuda-budget]") {
  const SampleRows rows(SampleForm::dense, 10, 104);
  const trainer::Query query = rows.query(std::vector(30, trainer::SumsWanted::diagonal));
  // A row takes 41 + 3 x 30 + 1 values and its facts, which is under 1,200 bytes: 5 tiles of 200.
  const auto evaluator = make_cuda({.scratch_bytes = 240'000});
  for (int pass = 0; pass < 2; ++pass) sweep(*evaluator, query, rows.batches);
  const stand_in::Counts spent = spent_on([&] { sweep(*evaluator, query, rows.batches); });
  CHECK(spent.launches > launches_per_tile);
  CHECK(spent.launches <= 5 * launches_per_tile);
  CHECK(spent.waits == 1);
}

TEST_CASE("A cached pass over a GiB stays within its launches and waits", "[cuda-budget][large]") {
  // The batches are the same rows, whose features are mostly a tensor that no query reads.
  constexpr int64_t batches = 128;
  data::Batch batch = *numbered_batches(1, 8, 5)[0];
  batch.schema.push_back({"c", data::DType::float64, data::Layout::dense, {mebibyte / 8}});
  batch.blocks[0].tensors.push_back(data::Tensor::dense(
      data::DType::float64, 8, mebibyte / 8, Bytes::adopt(std::vector<double>(mebibyte))));
  Batches all;
  for (batch.slice.batch = 0; batch.slice.batch < batches; ++batch.slice.batch)
    all.push_back(std::make_shared<data::Batch>(batch));
  const auto evaluator = make_cuda({});
  const trainer::Query query = one_column(5, trainer::SumsWanted::hessian);
  sweep(*evaluator, query, all);
  const stand_in::Counts spent = spent_on([&] { sweep(*evaluator, query, all); });
  CHECK(spent.uploaded_bytes < mebibyte);
  CHECK(spent.launches <= launches_per_tile * gibibyte / (64 * mebibyte));
  CHECK(spent.waits <= 2);
}

#ifdef GLMFEED_KERNEL_LOGS  // Only where nvcc has built the module.
TEST_CASE("No kernel spills on any card", "[cuda-budget]") {
  const std::filesystem::path sources = GLMFEED_SOURCE_FOLDER "/trainer/backend/cuda";
  for (const auto& source : std::filesystem::directory_iterator(sources)) {
    if (source.path().extension() != ".cu") continue;
    std::ifstream log(GLMFEED_KERNEL_LOGS / source.path().filename() += ".log");
    std::set<std::string> cards;
    std::string kernel;
    for (std::string line; std::getline(log, line);) {
      if (line.find("Compiling entry function") != std::string::npos) kernel = line;
      if (line.find("spill") == std::string::npos || kernel.find("glmfeed") == std::string::npos)
        continue;
      INFO(kernel);
      CHECK(line.ends_with(" 0 bytes spill stores, 0 bytes spill loads"));
      cards.insert(kernel.substr(kernel.rfind("sm_"), 5));
    }
    CHECK(cards == std::set<std::string>{"sm_75", "sm_80", "sm_90"});
  }
}
#endif

}  // namespace
}  // namespace glmfeed::test
