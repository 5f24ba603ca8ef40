// Folds, replicates, minibatches and predictions, which a back end may take on itself.
#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/conformance.hpp"
#include "support/sample_rows.hpp"
#include "trainer/backend/reference/reference.hpp"
#include "trainer/query/query_router.hpp"

namespace glmfeed::test {
namespace {

auto every_form() {
  return Catch::Generators::values({SampleForm::dense, SampleForm::sparse, SampleForm::table,
                                    SampleForm::spikes, SampleForm::busy_spikes,
                                    SampleForm::spikes_with_curves});
}

// `sum` is called twice for each back end, so that the batches that it holds are used too.
void check_routed(const SampleRows& rows, const trainer::Query& query,
                  const std::function<trainer::Sums(trainer::Evaluator&)>& sum) {
  const auto reference = trainer::make_reference_evaluator();
  trainer::QueryRouter exact(*reference, rows.catalog, 1);
  const trainer::Sums expected = sum(exact);
  for (const auto& back_end : all_backends()) {
    INFO(back_end->description());
    trainer::QueryRouter router(*back_end, rows.catalog, 1);
    for (int pass = 0; pass < 2; ++pass) check_same(query, sum(router), expected);
  }
}

void check_routed(const SampleRows& rows, const trainer::Query& query) {
  check_routed(rows, query,
               [&](trainer::Evaluator& router) { return sweep(router, query, rows.batches); });
}

TEST_CASE("Every back end matches the reference for every kind of term", "[conformance]") {
  const SampleRows rows(GENERATE(every_form()), 2, 300);
  check_routed(rows, rows.query(mixed_sums()));
  std::vector wanted(GENERATE(2, 70), trainer::SumsWanted::diagonal);
  wanted[1] = trainer::SumsWanted::gradient;
  check_routed(rows, rows.query(wanted));
}

TEST_CASE("Every back end finds each row's fold", "[conformance]") {
  const SampleForm form = GENERATE(SampleForm::dense, SampleForm::table, SampleForm::spikes);
  const auto kind = static_cast<trainer::FoldKind>(GENERATE(range(0, 5)));
  if (form == SampleForm::spikes && kind == trainer::FoldKind::group) return;
  INFO(name_of(kind));
  const SampleRows rows(form, 3, 40);
  const trainer::Folds folds{kind, 4, 5, form == SampleForm::spikes ? 9 : 1, {1, 2, 9}, {3, 0, 1}};
  trainer::Query query = rows.query({trainer::SumsWanted::diagonal, trainer::SumsWanted::gradient,
                                     trainer::SumsWanted::max_predictor_change});
  query.folds = {
      std::make_shared<trainer::Folds>(folds),
      {folds.training_for(1), trainer::FoldChoice::only(2), trainer::FoldChoice::only(0)}};
  check_routed(rows, query);
}

TEST_CASE("Every back end gives each row its replicates' weights", "[conformance]") {
  SampleRows rows(GENERATE(every_form()), 2, 150);
  if (rows.design.history() == nullptr && GENERATE(false, true)) {  // Two ways of clustering.
    for (auto& batch : rows.batches) {
      data::Batch own = *batch;
      for (const std::string_view name : {data::clusters_name, data::second_clusters_name}) {
        own.schema.push_back(own.schema.back());
        own.schema.back().name = name;
        for (data::Block& block : own.blocks) block.tensors.push_back(block.tensors.back());
      }
      batch = std::make_shared<data::Batch>(own);
    }
  }
  trainer::Query query = rows.query(std::vector(4, trainer::SumsWanted::gradient));
  query.columns[3].wanted = trainer::SumsWanted::hessian;
  for (int32_t c = 1; c < 4; ++c) query.columns[c].replicate = 5 * (c - 1);
  query.bootstrap_seed = 77;
  check_routed(rows, query);
}

TEST_CASE("Every back end sums the rows of a minibatch", "[conformance]") {
  const SampleRows rows(GENERATE(every_form()), 3, 60);
  const bool has_events = rows.design.history() != nullptr;
  const auto shuffle = std::make_shared<data::RowShuffle>(
      rows.batches, data::Share{3, 0, 4, has_events ? 7 : 1}, rows.catalog.manifest().basis.lags);
  trainer::Query query = rows.query({trainer::SumsWanted::gradient});
  query.rows = trainer::Rows::minibatch;
  query.columns.resize(GENERATE(1, 400), query.columns[0]);  // Several tiles.
  check_routed(rows, query, [&](trainer::Evaluator& router) {
    router.begin(query);
    router.add_minibatch({shuffle, 2});
    return router.finish();
  });
}

TEST_CASE("Every back end predicts as the host does", "[conformance]") {
  const SampleRows rows(GENERATE(every_form()), 2, 200);
  const trainer::Query query =
      rows.query(std::vector(GENERATE(1, 70), trainer::SumsWanted::gradient));
  const auto predict = [&](trainer::BlockPredictor& predictor) {
    std::vector<double> all;
    for (const auto& batch : rows.batches) {
      predictor.open(batch->schema, batch->blocks[1]);
      std::vector<double> part(80 * query.columns.size());
      predictor.predict(5, part);
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  };
  const std::vector<double> expected = predict(*trainer::make_host_predictor(query));
  for (const auto& back_end : all_backends()) {
    INFO(back_end->description());
    CHECK(difference(predict(*back_end->make_predictor(query)), expected) < 1e-12);
  }
}

}  // namespace
}  // namespace glmfeed::test
