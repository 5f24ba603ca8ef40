#include "trainer/feed/stream/patch_batches.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "data/rows.hpp"
#include "trainer/feed/stream/patch_cutter.hpp"
#include "trainer/feed/stream/patch_order.hpp"
#include "trainer/feed/stream/row_batches.hpp"

namespace glmfeed::trainer {
namespace {

std::vector<int64_t> without(const std::vector<int64_t>& all, const std::vector<int64_t>& some) {
  std::vector<int64_t> rest;
  std::ranges::set_difference(all, some, std::back_inserter(rest));
  return rest;
}

class PatchBatches final : public BatchMaker {
 public:
  PatchBatches(Feed& feed, const StreamOptions& options)
      : feed_(feed),
        catalog_(feed.catalog()),
        options_(options),
        missing_(options.kept_windows ? data::Missing::keep : feed.dataset().missing),
        order_(cube_, catalog_->manifest().batch_rows, options),
        cutter_(cube_, missing_, options) {}

  [[nodiscard]] int64_t batches() const override { return order_.batches(); }
  [[nodiscard]] int64_t window() const override { return options_.window; }
  [[nodiscard]] bool shares_reads() const override {
    return options_.shuffles() && !cube_.sweep.holds_all;
  }
  [[nodiscard]] bool may_skip_batches() const override { return missing_ == data::Missing::drop; }
  [[nodiscard]] std::string cuts() const override {
    std::string text = std::to_string(catalog_->manifest().batch_rows);
    for (const data::Window& window : cube_.windows)
      text += fmt::format(" {} {} {}", window.dimension, window.size, window.stride);
    if (feed_.dataset().missing == data::Missing::drop)
      text += fmt::format(" missing {}", options_.max_missing.value_or(0));
    const data::Sweep& own = cube_.sweep;
    if (!options_.shuffles()) return text;
    return fmt::format("{} {} {} {} {} {} {}", text, own.window, own.strip_shape, own.strata,
                       own.most_strata, own.stratum_rows, own.holds_all);
  }

  int64_t start(std::span<const BatchId> ids) override {
    constexpr size_t most_fetches = 1U << 18U;
    steps_.clear();
    std::vector<data::Slice> fetches;
    std::vector<int64_t> held = cutter_.held();
    std::vector<data::Box> boxes;
    for (size_t i = 0; i < ids.size() && fetches.size() < most_fetches; ++i) {
      Step& step = steps_.emplace_back(Step{ids[i]});
      if (i > 0 && order_.share_a_pool(ids[i - 1], ids[i])) continue;
      const std::vector<data::Box> earlier = std::exchange(boxes, order_.boxes_of(ids[i]));
      if (boxes == earlier) continue;
      std::vector<int64_t> needed = cutter_.pieces_under(boxes);
      step.dropped = without(held, needed);
      for (const int64_t piece : without(needed, held)) {
        fetches.push_back(catalog_->whole(piece));
        ++step.fetched;
      }
      held = std::move(needed);
    }
    sweep_.emplace(feed_, Schedule::of(std::move(fetches)));
    return std::ssize(steps_);
  }

  data::Block next() override {
    const auto [block, kept_rows] = next_with_gaps();
    std::vector<data::RowOf> kept;
    for (const int64_t row : kept_rows) kept.push_back({&block, row});
    if (kept.empty()) return {};
    return std::ssize(kept) == block.rows ? block : data::gather_rows(kept);
  }

  PatchCutter::Patches next_with_gaps() {
    const Step step = std::move(steps_.front());
    steps_.pop_front();
    for (const int64_t piece : step.dropped) cutter_.drop(piece);
    for (int64_t i = 0; i < step.fetched; ++i) {
      const Feed::Sweep::Item item = sweep_.value().next();
      if (item.fresh->dropped > 0) throw run_error("a producer left out a part of a variable");
      cutter_.hold(item.slice.batch, only_block(*item.fresh).tensors.at(0).values);
    }
    return cutter_.cut(order_.origins_of(step.id));
  }

 private:
  // A batch, and how the held pieces change before it is cut.
  struct Step {
    BatchId id;
    std::vector<int64_t> dropped;
    int64_t fetched = 0;
  };

  Feed& feed_;
  std::shared_ptr<const data::Catalog> catalog_;
  const data::Cube& cube_ = catalog_->manifest().cube.value();
  StreamOptions options_;
  data::Missing missing_;
  PatchOrder order_;
  PatchCutter cutter_;
  std::deque<Step> steps_;
  std::optional<Feed::Sweep> sweep_;
};

}  // namespace

std::unique_ptr<BatchMaker> make_patch_batches(Feed& feed, const StreamOptions& options) {
  return std::make_unique<PatchBatches>(feed, options);
}

std::vector<int64_t> find_kept_windows(Feed& feed, const StreamOptions& options) {
  PatchBatches all(feed, {.max_missing = options.max_missing, .threads = options.threads});
  const int64_t batch_rows = feed.catalog()->manifest().batch_rows;
  std::vector<int64_t> kept;
  const auto id_of = [](int64_t number) { return BatchId{0, number}; };
  take_planned_batches(all, all.batches(), id_of, [&](int64_t number) {
    for (const int64_t row : all.next_with_gaps().kept_rows)
      kept.push_back(number * batch_rows + row);
    return true;
  });
  return kept;
}

}  // namespace glmfeed::trainer
