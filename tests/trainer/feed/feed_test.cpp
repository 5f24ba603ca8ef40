#include "trainer/feed/feed.hpp"

#include <set>

#include "api/local_producers.hpp"
#include "support/catch.hpp"
#include "support/data.hpp"

namespace glmfeed::test {
namespace {

data::Dataset small_batches() {
  return {.paths = {"synthetic:rows=1000,cols=50"}, .batch_rows = 100};
}

struct OpenFeed {
  explicit OpenFeed(int64_t cache_bytes)
      : feed(context,
             {.address = {wire::Scheme::inproc, "feed"}, .prefetch = 3, .cache_bytes = cache_bytes},
             small_batches(), observer),
        producers(
            api::start_producer_threads(context, feed.address(), producer::Root::unconfined(), 3)) {
    feed.open();
  }

  Matrix read(const trainer::Schedule& schedule) {
    Matrix rows;
    feed.sweep(schedule, [&](const std::shared_ptr<const data::Batch>& batch, bool /*fresh*/) {
      for (auto& row : rows_of(*batch, "x")) rows.push_back(std::move(row));
      return true;
    });
    return rows;
  }

  wire::Context context;
  trainer::FeedObserver observer;
  trainer::Feed feed;
  std::unique_ptr<api::LocalProducers> producers;
};

TEST_CASE("Each pass has the same rows, and streams only what the cache lacks") {
  const auto [cache_bytes, cached] =
      GENERATE(table<int64_t, int64_t>({{0, 0}, {100'000, 4}, {mebibyte, 10}}));
  OpenFeed open(cache_bytes);
  const Matrix expected = load(small_batches()).x;
  for (int pass = 0; pass < 3; ++pass)
    CHECK(open.read(trainer::all_batches(open.feed.catalog())) == expected);
  CHECK(open.feed.stats().batches == 10 + 2 * (10 - cached));
}

TEST_CASE("A sweep may be left, and cached batches may lie between streamed ones") {
  OpenFeed open(mebibyte);
  open.read({2, [](int64_t i) { return data::Slice{3 + 4 * i, 0, 100}; }});
  open.feed.sweep(trainer::all_batches(open.feed.catalog()),
                  [](const auto& /*batch*/, bool /*fresh*/) { return false; });
  CHECK(open.read(trainer::all_batches(open.feed.catalog())) == load(small_batches()).x);
}

TEST_CASE("What a consumer keeps itself is neither fetched again nor cached") {
  OpenFeed open(mebibyte);
  std::set<int64_t> kept;
  std::string order;  // A letter for each batch: fetched, cached or kept.
  const auto is_kept = [&](const data::Slice& slice) { return kept.contains(slice.batch); };
  for (int pass = 0; pass < 3; ++pass) {
    if (pass == 2) kept.clear();
    trainer::Feed::Sweep sweep(open.feed, trainer::all_batches(open.feed.catalog()), is_kept);
    while (!sweep.is_done()) {
      const trainer::Feed::Sweep::Item item = sweep.next();
      if (item.slice.batch % 2 == 0) kept.insert(item.slice.batch);
      order += item.fresh ? 'f' : item.batch ? 'c' : 'k';
      sweep.offer_to_cache(item);
    }
  }
  CHECK(order == "ffffffffffkckckckckcfcfcfcfcfc");
}

TEST_CASE("A sample takes rows from every part of the data, none twice") {
  OpenFeed open(0);
  const Matrix all = load(small_batches()).x;
  const Matrix sample = open.read(trainer::scattered_sample(open.feed.catalog(), 490, 7, 1));
  REQUIRE(sample.size() == 490);
  int64_t last = -1;
  for (int64_t i = 0; i < 490; ++i) {
    const int64_t row = std::ranges::find(all, sample[i]) - all.begin();
    REQUIRE(row > last);
    REQUIRE(row >= i / 70 * 1000 / 7);
    REQUIRE(row < (i / 70 + 1) * 1000 / 7);
    last = row;
  }
}

}  // namespace
}  // namespace glmfeed::test
