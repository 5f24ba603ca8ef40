#include "trainer/feed/stream/stream.hpp"

#include <algorithm>

#include "trainer/feed/stream/patch_batches.hpp"
#include "trainer/feed/stream/row_batches.hpp"

namespace glmfeed::trainer {
namespace {

// Producers idle between two plans, so a plan covers many batches, and several epochs if they are
// short.
constexpr size_t enough_planned = 4096;

void add_ids(const RankShares& shares, int64_t rank, int64_t epoch, int64_t step,
             std::vector<BatchId>& ids) {
  for (; step < shares.size(rank) && ids.size() < most_planned_batches; ++step)
    ids.push_back({epoch, shares.number(rank, step)});
}

void check_place(const Stream::Place& place) {
  const auto is_count = [](int64_t value) { return value >= 0 && value < max_count; };
  const auto are_ranks = [&](const Stream::EarlierRanks& earlier) {
    return std::ranges::all_of(earlier, [&](const std::vector<int64_t>& passed) {
      return !passed.empty() && std::ranges::all_of(passed, is_count);
    });
  };
  if (!is_count(place.epoch) || !is_count(place.batch))
    throw input_error("a stream has no epoch {}, batch {}", place.epoch, place.batch);
  if (!is_count(place.steps) || !is_count(place.world_size) || !is_count(place.first_epoch) ||
      place.world_size > wire::max_prefetch || place.first_epoch > place.epoch ||
      !std::ranges::all_of(place.earlier_ranks, are_ranks)) {
    throw input_error("the state's ranks and steps are none that a stream could have");
  }
}

// Whether an epoch, or any after it, is not one that these ranks would have had from the start.
bool is_inherited(const Stream::Place& place, int64_t epoch) {
  const int64_t later = epoch - place.first_epoch;
  return later < std::ssize(place.earlier_ranks) || (later == 0 && place.has_format_1_cuts);
}

// Has the ranks begin a later epoch together.
void start_together(Stream::Place& place, int64_t epoch) {
  auto& earlier = place.earlier_ranks;
  const int64_t over = epoch - place.first_epoch;
  earlier.erase(earlier.begin(), earlier.begin() + std::min(over, std::ssize(earlier)));
  place.has_format_1_cuts = place.has_format_1_cuts && over == 0;
  place.epoch = place.first_epoch = epoch;
  place.batch = place.steps = 0;
}

}  // namespace

Stream::Stream(Feed& feed, const StreamOptions& options)
    : feed_(feed),
      options_(options),
      schema_(feed.catalog()->manifest().cube ? feed.catalog()->manifest().cube->patch_schema()
                                              : feed.catalog()->manifest().schema),
      place_{.rank = options.rank, .world_size = options.world_size},
      shares_(share_out(place_, 0)),
      batches_(shares_.size(options.rank)) {}

// Gaps in a cube are large, so ranks would get very uneven shares of the windows that are left,
// unless those are known beforehand.
void Stream::make_maker(int64_t ranks, bool has_format_1_cuts) {
  maker_.reset();
  maker_options_ = options_;
  maker_options_.world_size = ranks;
  maker_options_.has_format_1_cuts = has_format_1_cuts;
  if (!feed_.catalog()->manifest().cube) {
    maker_ = make_row_batches(feed_, maker_options_);
    return;
  }
  if (feed_.dataset().missing == data::Missing::drop && (ranks > 1 || options_.drop_last)) {
    if (!kept_windows_)
      kept_windows_ = std::make_shared<std::vector<int64_t>>(find_kept_windows(feed_, options_));
    maker_options_.kept_windows = kept_windows_;
  }
  maker_ = make_patch_batches(feed_, maker_options_);
}

// Also sets the maker to that of the epoch, whose order depends on the ranks that began it.
RankShares Stream::share_out(const Place& place, int64_t epoch) {
  const auto later = static_cast<size_t>(epoch - place.first_epoch);
  const EarlierRanks earlier =
      later < place.earlier_ranks.size() ? place.earlier_ranks[later] : EarlierRanks();
  const auto ranks_at = [&](size_t i) {
    return i < earlier.size() ? std::ssize(earlier[i]) : place.world_size;
  };
  const bool has_format_1_cuts = place.has_format_1_cuts && later == 0;
  if (!maker_ || maker_options_.world_size != ranks_at(0) ||
      maker_options_.has_format_1_cuts != has_format_1_cuts) {
    make_maker(ranks_at(0), has_format_1_cuts);
  }
  RankShares shares(maker_->batches(), ranks_at(0), options_.drop_last);
  for (size_t i = 0; i < earlier.size(); ++i)
    shares.resize(earlier[i], ranks_at(i + 1), maker_->shares_reads());
  return shares;
}

void Stream::go_to(Place place) {
  place.rank = options_.rank;
  place.world_size = options_.world_size;
  planned_ = 0;
  shares_ = share_out(place, place.epoch);
  place_ = std::move(place);
}

// Takes up to `steps` steps from the start of a rank's epoch, and returns the batches that they
// pass. Only the rows show which batches are skipped, so those are read again.
int64_t Stream::pass_batches(const RankShares& shares, int64_t epoch, int64_t rank,
                             int64_t& steps) {
  if (steps == 0 || !maker_->may_skip_batches()) {
    const int64_t passed = std::min(steps, shares.size(rank));
    steps -= passed;
    return passed;
  }
  const auto id_of = [&](int64_t step) { return BatchId{epoch, shares.number(rank, step)}; };
  return take_planned_batches(*maker_, shares.size(rank), id_of, [&](int64_t /*step*/) {
    if (maker_->next().rows > 0) --steps;
    return steps > 0;
  });
}

// The batches that one of the place's ranks has passed, in each epoch from `first_epoch` on.
std::vector<int64_t> Stream::batches_passed(const Place& place, int64_t rank) {
  constexpr size_t most_epochs = 1U << 24U;
  std::vector<int64_t> passed;
  for (int64_t epoch = place.first_epoch, steps = place.steps; passed.size() < most_epochs;
       ++epoch) {
    const RankShares shares = share_out(place, epoch);
    const int64_t before = steps;
    if (rank == place.rank) {
      passed.push_back(epoch < place.epoch ? shares.size(rank) : place.batch);
      if (epoch == place.epoch) return passed;
      continue;
    }
    passed.push_back(pass_batches(shares, epoch, rank, steps));
    // Later epochs would have nothing for it either.
    const bool is_idle = steps == before && !is_inherited(place, epoch) &&
                         (shares.size(rank) == 0 || !options_.shuffles());
    if (steps == 0 || is_idle || epoch + 1 >= place.end_epoch) return passed;
  }
  throw input_error("the state is over {} epochs into one loop; give each rank its own",
                    most_epochs);
}

Stream::Place Stream::own_place_beside(Place other) {
  if (other.world_size == options_.world_size) {
    const std::vector<int64_t> passed = batches_passed(other, options_.rank);
    other.epoch = other.first_epoch + std::ssize(passed) - 1;
    other.batch = passed.back();
    return other;
  }
  std::vector<std::vector<int64_t>> by_rank;
  int64_t epochs = 0;
  for (int64_t rank = 0; rank < other.world_size; ++rank)
    epochs = std::max(epochs, std::ssize(by_rank.emplace_back(batches_passed(other, rank))));
  Place own = other;
  start_together(own, other.first_epoch);
  for (int64_t i = 0; i < epochs; ++i) {
    const int64_t epoch = other.first_epoch + i;
    const RankShares shares = share_out(other, epoch);
    std::vector<int64_t> passed;
    bool has_ended = true;
    for (int64_t rank = 0; rank < other.world_size; ++rank) {
      passed.push_back(i < std::ssize(by_rank[rank]) ? by_rank[rank][i] : 0);
      has_ended = has_ended && passed.back() >= shares.size(rank);
    }
    if (has_ended && epoch == own.epoch) {
      start_together(own, epoch + 1);
    } else if (std::ranges::max(passed) > 0 || is_inherited(other, epoch)) {
      const auto later = static_cast<size_t>(epoch - own.first_epoch);
      own.earlier_ranks.resize(std::max(own.earlier_ranks.size(), later + 1));
      own.earlier_ranks[later].push_back(std::move(passed));
    }
  }
  return own;
}

void Stream::seek(Place place) {
  if (place.world_size == 0) {
    place = {.epoch = place.epoch,
             .batch = place.batch,
             .has_format_1_cuts = place.has_format_1_cuts && place.batch > 0,
             .rank = options_.rank,
             .world_size = options_.world_size,
             .first_epoch = place.epoch,
             .steps = place.batch};
  }
  check_place(place);
  just_ended_.reset();
  const bool is_own = place.world_size == options_.world_size && place.rank == options_.rank;
  try {
    go_to(is_own ? place : own_place_beside(place));
  } catch (...) {
    go_to(place_);
    throw;
  }
  // A rank that has passed just its share stays in the epoch, which other ranks have yet to finish.
  if (place_.batch > shares_.size(options_.rank)) seek({place_.epoch + 1});
}

void Stream::start(int64_t end_epoch) {
  std::vector<BatchId> ids;
  add_ids(shares_, options_.rank, place_.epoch, place_.batch, ids);
  for (int64_t epoch = place_.epoch + 1;
       !is_inherited(place_, place_.epoch) && epoch < end_epoch && ids.size() < enough_planned;
       ++epoch) {
    add_ids(shares_, options_.rank, epoch, 0, ids);
  }
  planned_ = maker_->start(ids);
}

void Stream::end_epoch_of_rank(bool has_just_stepped) {
  const bool is_unsure =
      place_.first_epoch < place_.epoch || (maker_->may_skip_batches() && options_.world_size > 1);
  const bool is_even = !is_unsure && shares_.size(options_.world_size - 1) == shares_.size(0);
  if (has_just_stepped && (is_unsure || place_.batch < shares_.size(0))) just_ended_ = place_;
  Place next = place_;
  ++next.epoch;
  next.batch = 0;
  if (is_even || next.epoch >= next.end_epoch) start_together(next, next.epoch);
  if (is_inherited(place_, place_.epoch)) return go_to(next);
  place_ = std::move(next);  // The plan goes on.
}

std::optional<data::Block> Stream::next(int64_t end_epoch) {
  just_ended_.reset();
  place_.end_epoch = end_epoch;
  if (!maker_) go_to(place_);  // Making one was interrupted.
  while (place_.epoch < end_epoch) {
    const int64_t share = shares_.size(options_.rank);
    if (place_.batch == share) {
      const bool has_none = share == 0 && !is_inherited(place_, place_.epoch);
      has_none ? seek({end_epoch}) : end_epoch_of_rank(false);
      continue;
    }
    if (planned_ == 0) start(end_epoch);
    const int64_t planned = std::exchange(planned_, 0);  // If it throws, a new plan is needed.
    data::Block block = maker_->next();
    planned_ = planned - 1;
    if (block.rows > 0) ++place_.steps;
    if (++place_.batch == share) end_epoch_of_rank(block.rows > 0);
    if (block.rows > 0) return block;
  }
  return std::nullopt;
}

}  // namespace glmfeed::trainer
