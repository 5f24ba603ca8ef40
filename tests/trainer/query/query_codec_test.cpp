#include "trainer/query/query_codec.hpp"

#include "support/catch.hpp"
#include "support/poisson_run.hpp"

namespace glmfeed::test {
namespace {

using namespace std::string_literals;

// As the first release wrote it: with sorted keys, and with floats in 4 bytes where they fit.
std::string released_description() {
  return "\x89\xa7"
         "classes\x90\xa7"
         "codings\x91\x92\xca\0\0\0\0\xca\x3f\x80\0\0\xa7"
         "columns\x91\x88\xa5"
         "alone\xc3\xa6"
         "coding\x92\xca\0\0\0\0\xca\x40\0\0\0\xa4"
         "fold\x02\xa7measure\xa8steering\xa4pair\xc2\xa5shape\xca\x40\x20\0\0"
         "\xa6target\0\xa5terms\xa5reach\xa6"
         "device\xa3"
         "cpu\xa6"
         "family\xa7poisson\xa5"
         "folds\x86\xa5"
         "count\x03\xa5grain\x01\xabgroup_folds\x90\xa6groups\x90\xa4kind\xa5"
         "block\xa4seed\x07\xa6groups\x90\xa4link\xa3log\xa5shape\xca\x3f\xc0\0\0"s;
}

TEST_CASE("A released trainer's query is read, and survives being described", "[query_codec]") {
  PoissonRun run(trainer::Placement::trainer);
  const auto read = [&](const Bytes& description) {
    std::vector<Bytes> frames = trainer::vectors_of(run.problem.query(trainer::Rows::all));
    frames.insert(frames.begin(), description);
    return trainer::read_query(frames, run.feed.catalog()->manifest());
  };
  const auto released = read(Bytes::copy_of(released_description()));
  const Bytes described = trainer::describe(released.first, released.second);
  CHECK(described.text().find("sparsity") == std::string_view::npos);
  for (const auto& [query, instructions] : {released, read(described)}) {
    REQUIRE(query.columns.size() == 1);
    CHECK(query.likelihood.family == trainer::Family::poisson);
    CHECK(query.columns[0].wanted == trainer::SumsWanted::max_predictor_change);
    CHECK(query.columns[0].coding.high == 2);
    CHECK(query.columns[0].shape == 2.5);
    CHECK(query.folds.choice(0) == trainer::FoldChoice::only(2));
    CHECK(query.folds.assignment->seed == 7);
    CHECK(instructions.device == "cpu");
  }
  check_error([&] { read(Bytes::copy_of("\x80"s)); },
              "a query cannot be read: the key \"family\" is missing", Fault::run);
}

TEST_CASE("A producer learns which columns it may round or cut short", "[query_codec]") {
  PoissonRun run(trainer::Placement::trainer);
  trainer::Query query = run.problem.query(trainer::Rows::all);
  const std::vector<double> zeros(query.centre.size() + 1);
  const double shape = query.likelihood.shape;
  query.columns = {{.coefficients = zeros, .shape = shape, .is_early = true},
                   {.coefficients = zeros, .shape = shape, .is_for_loss = true}};
  std::vector<Bytes> frames = trainer::vectors_of(query);
  frames.insert(frames.begin(), trainer::describe(query, {"cpu"}));
  CHECK(trainer::read_query(frames, run.feed.catalog()->manifest()).first.columns == query.columns);
}

TEST_CASE("A working set must lie within the features", "[query_codec]") {
  PoissonRun run(trainer::Placement::trainer);
  const auto read = [&](const trainer::WorkingSetRequest& request) {
    trainer::Query query = run.problem.query(trainer::Rows::all);
    query.columns.push_back({.working_set = request});
    std::vector<Bytes> frames = trainer::vectors_of(query);
    frames.insert(frames.begin(), trainer::describe(query, {"cpu"}));
    return trainer::read_query(frames, run.feed.catalog()->manifest()).first.columns[0].working_set;
  };
  const trainer::WorkingSetRequest good{{0, 1}, 1, true};
  CHECK(read(good) == good);
  for (const trainer::WorkingSetRequest& bad : std::vector<trainer::WorkingSetRequest>{
           {{1}}, {{0, -1}}, {{0, 1, 1}}, {{0, 1000}}, {{0, 1}, 3}, {{0, 1}, -1}}) {
    check_error([&] { read(bad); }, "sums that the data cannot give", Fault::run);
  }
}

}  // namespace
}  // namespace glmfeed::test
