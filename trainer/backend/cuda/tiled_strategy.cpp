// Answers any query a tile at a time, in at most eight launches however many columns it has.
#include <algorithm>

#include "trainer/backend/cuda/labelling.hpp"
#include "trainer/backend/cuda/sum_plan.hpp"
#include "trainer/backend/cuda/tiles.hpp"
#include "trainer/query/replicate_weights.hpp"

namespace glmfeed::trainer::cuda {
namespace {

Pairing pairing_of(DeviceContext& context, const Query& query, const SumPlan& plan) {
  Pairing pairing{.member_of = context.query_tables.put(plan.member_of), .members = plan.members};
  if (plan.level_pairs == 0) return pairing;
  pairing.table_count = static_cast<int32_t>(query.cross_tables->size());
  pairing.tables = context.cross_tables.of(query.cross_tables, [&](Tables& tables) {
    const std::vector<int32_t> first_slots = TableLayout(query.design).first_slots;
    std::vector<DeviceCrossTable> all;
    for (uint32_t pairs = 0; const CrossTable& table : *query.cross_tables) {
      all.push_back({table.major, table.minor, static_cast<uint32_t>(first_slots[table.major]),
                     static_cast<uint32_t>(first_slots[table.minor]), pairs,
                     tables.put(table.starts), tables.put(table.partners)});
      pairs += table.partners.size();
    }
    return tables.put(all);
  });
  return pairing;
}

std::vector<LinkUnit> units_of(const Query& query) {
  std::vector<LinkUnit> units;
  auto group = query.softmax_groups.begin();
  for (int32_t c = 0; c < std::ssize(query.columns); ++c) {
    const SumsWanted wanted = query.columns[c].wanted;
    const bool follows = wanted == SumsWanted::product || query.columns[c].is_pair ||
                         wanted == SumsWanted::max_predictor_change;
    if (group != query.softmax_groups.end() && group->first == c) {
      units.push_back({c, 1, *group++});
    } else if (units.empty() || !(follows || units.back().count < units.back().group.classes)) {
      units.push_back({c, 1});
    } else {
      ++units.back().count;
    }
  }
  return units;
}

// A SquarePlan on the card.
class SquareSums {
 public:
  // It aims at `thread_blocks`, by sharing out the rows.
  SquareSums(const SquarePlan& plan, Tables& tables, int64_t thread_blocks)
      : plan_(plan),
        factors_(tables.put(plan.factors)),
        exact_(tables.put(plan.exact)),
        rough_(tables.put(plan.rough)),
        most_shares_(thread_blocks / std::max<int64_t>(1, plan.copies * std::ssize(plan.exact) +
                                                              std::ssize(plan.rough))) {}

  void carve(const Tile& tile, Carver& carver) {
    constexpr int64_t least_rows = 256;
    tile_ = tile;
    shares_ = std::max<int64_t>(1, std::min(most_shares_, tile.rows / least_rows));
    of_shares_ = carver.take<double>(shares_ == 1 ? 0 : shares_ * plan_.total_sums());
  }
  [[nodiscard]] SquareWork exact(double* sums) const {
    return work(exact_, std::ssize(plan_.exact), sums);
  }
  [[nodiscard]] SquareWork rough(double* sums) const {
    return work(rough_, std::ssize(plan_.rough), sums);
  }
  void finish(const Stream& stream, double* sums) const {
    if (shares_ > 1) add_shares(stream, of_shares_, shares_, plan_.total_sums(), sums);
  }

 private:
  [[nodiscard]] SquareWork work(const Square* squares, int64_t count, double* sums) const {
    return {tile_,
            factors_,
            squares,
            count,
            shares_,
            shares_ == 1 ? sums : of_shares_,
            plan_.total_sums()};
  }

  const SquarePlan& plan_;
  const Factor* factors_;
  const Square* exact_;
  const Square* rough_;
  int64_t most_shares_;
  Tile tile_;
  int64_t shares_ = 1;
  double* of_shares_ = nullptr;
};

class TiledStrategy final : public Strategy {
 public:
  TiledStrategy(DeviceContext& context, const Query& query, Form form)
      : context_(context),
        layout_(context, query, form.layout),
        plan_(query, layout_, context.has_weak_float64),
        is_float32_(context.rounds(query) && layout_.slots() == 0),
        first_sum_(fault_sums + std::ssize(query.columns)),
        tiler_(context, pattern_of(query), entry_bytes()),
        squares_(plan_.squares, context.query_tables, 4 * context.thread_blocks),
        // Sources differ in their work, so more blocks even that out.
        source_squares_(plan_.source_squares, context.query_tables, 16 * context.thread_blocks) {
    Tables& tables = context.query_tables;
    const std::vector<LinkUnit> units = units_of(query);
    link_ = {.has_events = form.layout == data::Layout::events,
             .first_slope = plan_.first_slope,
             .count = layout_.prediction.count,
             .columns = tables.put(plan_.links),
             .units = tables.put(units),
             .unit_count = static_cast<int32_t>(units.size()),
             .thread_blocks = context.thread_blocks};
    if (query.has_replicates()) {
      link_.replicate_weights =
          tables.put(std::vector(exponential_weights().begin(), exponential_weights().end()));
    }
    for (size_t i = 0; KeyedSum & sum : plan_.keyed[of_member_pairs])
      sum.numbers = tables.put(plan_.member_numbers[i++]);
    for (size_t kind = 0; kind < section_kinds; ++kind) {
      keyed_.sums.at(kind) = tables.put(plan_.keyed.at(kind));
      keyed_.sum_counts.at(kind) = static_cast<int32_t>(plan_.keyed.at(kind).size());
    }
    keyed_.members = plan_.members;
  }

  [[nodiscard]] int64_t sum_count() const override {
    return first_sum_ + plan_.squares.total_sums() + plan_.source_squares.total_sums() +
           plan_.keyed_sums;
  }

  void add(const RowGroup& group, double* sums) override {
    tiler_.for_each_tile(group, sums,
                         {[this](const ExpandWork& work, Carver& carver) { carve(work, carver); },
                          [this, sums](const ExpandWork& work) { sum_tile(work, sums); }});
  }

  void unpack(std::span<const double> sums, Sums& out) const override {
    plan_.unpack(sums.subspan(first_sum_), out);
    for (ColumnSums& column : out.columns) column.is_rounded = is_float32_;
  }

 private:
  [[nodiscard]] ExpandWork pattern_of(const Query& query) const {
    ExpandWork work{.tile = {.width = plan_.width, .is_float32 = is_float32_},
                    .expansion = layout_.expansion,
                    .labelling = labelling_of(context_, query, plan_),
                    .pairing = pairing_of(context_, query, plan_)};
    const std::array<int64_t, section_kinds> keys{
        layout_.slots() + layout_.expansion.history.sources, plan_.level_pairs,
        int64_t{plan_.members} * plan_.members};
    for (uint32_t kind = 0, first = 0; Section & section : work.sections) {
      section.first_key = first;
      section.void_key = first + keys.at(kind++);
      first = section.void_key + 1;
    }
    return work;
  }

  // The sorted keys and numbers, as much again for the sort, and the carries.
  [[nodiscard]] std::array<int64_t, section_kinds> entry_bytes() const {
    std::array<int64_t, section_kinds> bytes{};
    for (size_t kind = 0; kind < section_kinds; ++kind)
      bytes.at(kind) = 18 + 8 * std::ssize(plan_.keyed.at(kind)) / chunk_entries;
    return bytes;
  }

  void carve(const ExpandWork& work, Carver& carver) {
    squares_.carve(work.tile, carver);
    source_squares_.carve(work.tile, carver);
    const Section& last = work.sections.back();
    const int64_t entries = last.first + last.count;
    keyed_.sorted_keys = carver.take<uint32_t>(entries);
    keyed_.sorted_numbers = carver.take<uint32_t>(entries);
    keyed_.sort_bytes = bytes_to_sort(entries, last.void_key);
    keyed_.sort_scratch = carver.take<std::byte>(keyed_.sort_bytes);
    int64_t carries = 0;
    for (size_t kind = 0; const Section& section : work.sections)
      carries += (section.count / chunk_entries + 1) * std::ssize(plan_.keyed.at(kind++));
    keyed_.carries = carver.take<double>(carries);
  }

  void sum_tile(const ExpandWork& work, double* sums) {
    const Stream& stream = context_.stream;
    PredictWork prediction = on_tile(layout_.prediction, work);
    link_.tile = keyed_.tile = work.tile;
    prediction.out =
        static_cast<float*>(work.tile.table) + plan_.first_slope * (is_float32_ ? 1L : 2L);
    prediction.out_stride = work.tile.width;
    predict_rows(stream, prediction);
    link_.changes = sums + fault_sums;
    link_rows(stream, link_);

    double* const of_squares = sums + first_sum_;
    sum_squares(stream, squares_.exact(of_squares));
    sum_rough_squares(stream, squares_.rough(of_squares));
    squares_.finish(stream, of_squares);

    double* const of_sources = of_squares + plan_.squares.total_sums();
    keyed_.entries = work.entries;
    keyed_.sections = work.sections;
    keyed_.out = of_sources + plan_.source_squares.total_sums();
    if (plan_.keyed_sums + plan_.source_squares.sums == 0) return;
    sort_entries(stream, keyed_);
    sum_by_key(stream, keyed_);
    const History& history = work.expansion.history;
    if (history.trace_count == 0) return;
    sum_by_source(stream,
                  {source_squares_.exact(of_sources), history.sources, plan_.source_squares.sums,
                   history, keyed_.sorted_keys, keyed_.sorted_numbers});
    source_squares_.finish(stream, of_sources);
  }

  DeviceContext& context_;
  FeatureLayout layout_;
  SumPlan plan_;
  bool is_float32_;
  int64_t first_sum_;
  Tiler tiler_;
  SquareSums squares_;
  SquareSums source_squares_;
  LinkWork link_;
  KeyedWork keyed_;
};

}  // namespace

std::unique_ptr<Strategy> make_tiled_strategy(DeviceContext& context, const Query& query,
                                              Form form) {
  return std::make_unique<TiledStrategy>(context, query, form);
}

}  // namespace glmfeed::trainer::cuda
