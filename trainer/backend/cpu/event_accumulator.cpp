// One thread's sums for a query over events.
#include <cmath>
#include <map>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/accumulator.hpp"
#include "trainer/backend/cpu/covariate_rows.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// The more rows, the more events share the making of each filter. This takes a usual block whole.
constexpr int64_t max_chunk_rows = 20480;
constexpr int64_t word = sizeof(double);
constexpr int64_t max_gain_bytes = 64 * mebibyte;  // For one thread.

// For EventWork::most_spikes. Each spike of a bin takes a multiplication of its own.
double most_spikes_in_a_row(const EventChunk& chunk) {
  constexpr double cost_of_exponential = 8;
  double most = 0;
  double spikes = 0;
  double repeats = 0;
  auto oldest = chunk.traces.begin();
  for (const Trace& trace : chunk.traces) {
    for (; oldest->first_row + oldest->rows <= trace.first_row; ++oldest) spikes -= oldest->count;
    most = std::max(most, spikes += trace.count);
    repeats += std::abs(trace.count - 1) * trace.rows;
  }
  return repeats <= cost_of_exponential * static_cast<double>(chunk.rows) ? most : HUGE_VAL;
}

// The columns, cut into tiles in the order of the sums that they want.
struct EventQuery {
  struct Group {
    std::vector<int64_t> places;
    std::vector<const QueryColumn*> columns;
  };

  EventQuery(Query asked, const Kernels& chosen) : query(std::move(asked)), kernels(chosen) {
    for (const QueryColumn& column : query.columns) {
      groups[{column.wanted, column.measure}].columns.push_back(&column);
    }
    for (auto& [kind, group] : groups) {
      const CurvatureLayout layout = layout_of(kind.first);
      for (int64_t a = 0; a < size; ++a) group.places.push_back(layout.place(a));
      for (int64_t first = 0; first < std::ssize(group.columns); first += tiles.back().count) {
        add_tile(std::span(group.columns).subspan(first), group.places.data());
      }
    }
  }

  // Makes a tile of as many of the first columns as fit.
  void add_tile(std::span<const QueryColumn*> columns, const int64_t* places) {
    const int64_t count = std::min(tile_width, std::ssize(columns));
    const SumsWanted wanted = columns[0]->wanted;
    const bool splits_gradient =
        wanted >= SumsWanted::diagonal && has_plain_means(columns.first(count));
    tiles.push_back({wanted, count, columns.data(), nullptr, places,
                     !splits_gradient && wanted >= SumsWanted::diagonal, splits_gradient});
  }

  // Whether each column has the same mean in all rows, as at the start of a fit. Its Hessian is
  // then a multiple of any other such column's, unless that mean is so extreme that it underflows.
  [[nodiscard]] bool has_one_mean(const EventTile& tile) const {
    const auto is_flat = [](const QueryColumn* own) {
      const auto features = std::span(own->coefficients).subspan(1);
      return std::abs(own->coefficients[0]) < 100 &&
             std::ranges::all_of(features, [](double value) { return value == 0; });
    };
    return tile.splits_gradient && std::all_of(tile.columns, tile.columns + tile.count, is_flat);
  }
  // Covariates would need an exponential for each row anyway, and a minibatch has too few rows.
  [[nodiscard]] bool suits_gains(const EventTile& tile) const {
    const design::Term& history = *query.design.history();
    return tile.wanted >= SumsWanted::gradient &&
           has_plain_means({tile.columns, tile.columns + tile.count}) &&
           history.size == query.features() && query.rows != Rows::minibatch;
  }
  // Whether the loss is Poisson's with a log link, of the counts as they are.
  [[nodiscard]] bool has_plain_means(std::span<const QueryColumn* const> columns) const {
    return is_plain_poisson(query.rule(*columns[0])) &&
           std::ranges::all_of(columns, [](const QueryColumn* own) { return own->coding(0) == 0; });
  }
  [[nodiscard]] int64_t gain_bytes() const {
    return query.design.history()->sources() * basis.by_lag.rows * tile_width * word;
  }
  [[nodiscard]] Aligned<double> coefficients_of(const EventTile& tile) const {
    Aligned<double> own(size * tile_width);
    for (int64_t c = 0; c < tile.count; ++c) {
      for (int64_t a = 0; a < size; ++a) own[a * tile_width + c] = tile.columns[c]->coefficients[a];
    }
    return own;
  }
  [[nodiscard]] CurvatureLayout layout_of(SumsWanted wanted) const {
    return {wanted, query.features(), query.design};
  }
  [[nodiscard]] int64_t values_of(const EventTile& tile) const {
    const bool has_products = tile.wanted >= SumsWanted::diagonal;
    return (1 + size + (has_products ? size + layout_of(tile.wanted).count() : 0)) * tile_width;
  }

  Query query;
  const Kernels& kernels;
  int64_t size = query.features() + 1;
  BandedBasis basis{query.design.history()->basis};
  std::map<std::pair<SumsWanted, Measure>, Group> groups;
  std::vector<EventTile> tiles;  // Without their coefficients and sums.
};

class EventAccumulator final : public Accumulator {
 public:
  // It sums every `shares`-th tile.
  EventAccumulator(const EventQuery& prepared, const LocalBasis* local, int64_t share,
                   int64_t shares)
      : prepared_(prepared),
        counts_rows_(shares == 1 || share == 0),
        covariates_(prepared.query, local) {
    for (int64_t t = share % shares; t < std::ssize(prepared.tiles); t += shares) {
      EventTile& tile = tiles_.emplace_back(prepared.tiles[t]);
      tile.coefficients = coefficients_.emplace_back(prepared.coefficients_of(tile)).data();
      if (prepared.suits_gains(tile)) add_gains(tile);
      tile.loss = sums_.emplace_back(prepared.values_of(tile)).data();
      tile.gradient = tile.loss + tile_width;
      if (tile.wanted < SumsWanted::diagonal) continue;
      tile.with_intercept = tile.gradient + prepared.size * tile_width;
      tile.products = tile.with_intercept + prepared.size * tile_width;
      if (!prepared.has_one_mean(tile)) continue;
      tile.borrows_curvature = !lenders_.try_emplace(tile.wanted, tiles_.size() - 1).second;
    }
  }

  void add(const data::Schema& schema, std::span<const data::Block> blocks) override {
    for (const data::Block& stored : blocks) {
      const design::BlockView block(schema, stored);
      const bool has_covariates = block.covariates != nullptr;
      const EventRows rows(block, *prepared_.query.design.history(), max_chunk_rows,
                           has_covariates && covariates_.open(*block.covariates));
      if (has_covariates) covariates_.set_busy(rows.busy_ranges);
      for (const EventChunk& chunk : rows.chunks)
        add(chunk,
            has_covariates ? covariates_.busy(chunk.first_row, chunk.rows) : ChunkCovariates());
      has_covariates ? add_idle_runs(block) : static_cast<void>(idle_rows_ += rows.idle_rows);
      rows_ += block.rows;
    }
  }

  void add_to(Sums& sums) const override {
    if (counts_rows_) {
      sums.rows += rows_;
      sums.weight += static_cast<double>(rows_);
    }
    for (const EventTile& tile : tiles_) {
      for (int64_t c = 0; c < tile.count; ++c) {
        ColumnSums& out = sums.columns[tile.columns[c] - prepared_.query.columns.data()];
        add_column(tile, c, out);
        add_idle_rows(prepared_.query, *tile.columns[c], idle_rows_, out);
      }
    }
  }

  void list_fields(Fields& field) override {
    field("rows", rows_);
    field("idle_rows", idle_rows_);
    field.each("tiles", sums_,
               [](Fields& map, const Aligned<double>& sums) { map("sums", sums.all()); });
  }

 private:
  void add_gains(EventTile& tile) {
    const int64_t sources = prepared_.query.design.history()->sources();
    const int64_t bytes = prepared_.gain_bytes();
    if ((std::ssize(gains_) + 1) * bytes > max_gain_bytes) return;
    auto& [values, has_effect] = gains_.emplace_back(bytes, sources);
    tile.gains = {values.data<double>(), has_effect.data()};
    prepared_.kernels.make_gains(prepared_.basis, sources, tile);
  }

  void add_idle_runs(const design::BlockView& block) {
    for (int64_t first = 0; first < covariates_.idle_runs(); first += max_chunk_rows) {
      EventChunk chunk{.rows = std::min(max_chunk_rows, covariates_.idle_runs() - first)};
      chunk.source_starts.resize(block.x->columns + 1);
      chunk.target_starts.resize(block.y->columns + 1);
      add(chunk, covariates_.idle(first, chunk.rows));
    }
  }

  void add(const EventChunk& chunk, const ChunkCovariates& covariates) {
    if (tiles_.empty()) return;
    if (has_hessian(tiles_.back().wanted)) {
      block_runs_.find_in_blocks(prepared_.basis, chunk, /*leaves_out_lone=*/false);
      row_runs_.join_into_rows(block_runs_, chunk.rows);
    }
    if (std::ranges::count(tiles_, SumsWanted::diagonal, &EventTile::wanted) > 0)
      block_runs_.find_in_blocks(prepared_.basis, chunk, prepared_.basis.by_pair.rows > 0);
    const double most_spikes = most_spikes_in_a_row(chunk);
    for (const EventTile& tile : tiles_) {
      prepared_.kernels.add_events(
          {prepared_.query.likelihood, prepared_.basis, chunk, covariates,
           has_hessian(tile.wanted) ? row_runs_ : block_runs_, most_spikes, eta_.data<double>(),
           curvature_.data<double>(), by_lag_.data<double>(), spikes_},
          tile);
    }
  }

  void add_column(const EventTile& tile, int64_t c, ColumnSums& out) const {
    if (tile.wanted == SumsWanted::max_predictor_change) {
      out.max_predictor_change = std::max(out.max_predictor_change, tile.loss[c]);
      return;
    }
    out.loss += tile.loss[c];
    const int64_t size = prepared_.size;
    for (int64_t a = 0; a < size; ++a) out.gradient[a] += tile.gradient[a * tile_width + c];
    if (tile.wanted == SumsWanted::gradient) return;
    const EventTile& lender = tile.borrows_curvature ? tiles_[lenders_.at(tile.wanted)] : tile;
    const int64_t lane = tile.borrows_curvature ? 0 : c;
    const double factor =
        tile.borrows_curvature ? std::exp(tile.coefficients[c] - lender.coefficients[0]) : 1;
    const CurvatureLayout layout = prepared_.layout_of(tile.wanted);
    for (int64_t a = 0; a < size; ++a) {
      for (int64_t place = tile.places[a] + layout.first(a); place <= tile.places[a] + a; ++place)
        out.curvature[place] += factor * lender.products[place * tile_width + lane];
      const double entry = factor * lender.with_intercept[a * tile_width + lane];
      out.curvature[layout.intercept_place(a)] += entry;
      if (tile.splits_gradient) out.gradient[a] += entry;
    }
    // A diagonal's layout has the intercept's own entry twice.
    out.curvature[layout.place(0)] = out.curvature[0];
  }

  const EventQuery& prepared_;
  bool counts_rows_;
  CovariateRows covariates_;
  std::vector<EventTile> tiles_;
  std::map<SumsWanted, size_t> lenders_;  // The tiles that others borrow their curvature from.
  std::vector<Aligned<double>> coefficients_;
  std::vector<std::pair<Buffer, std::vector<uint8_t>>> gains_;
  std::vector<Aligned<double>> sums_;
  int64_t rows_ = 0;
  int64_t idle_rows_ = 0;
  // The kernel writes these before it reads them.
  Buffer eta_{max_chunk_rows * tile_width * word};
  Buffer by_lag_{prepared_.basis.by_lag.rows * tile_width * word};
  Buffer curvature_{max_chunk_rows * tile_width * word};
  SpikeScratch spikes_;
  FeatureRuns block_runs_;
  FeatureRuns row_runs_;
};

}  // namespace

PreparedQuery prepare_for_events(const Query& query, const LocalBasis* local,
                                 const Kernels& kernels, int64_t threads) {
  const auto prepared = std::make_shared<EventQuery>(query, kernels);
  int64_t values = 0;
  for (const EventTile& tile : prepared->tiles) values += prepared->values_of(tile);
  const int64_t tiles = std::ssize(prepared->tiles);
  const int64_t bytes = values * word + std::min(max_gain_bytes, tiles * prepared->gain_bytes());
  // Sharing out the tiles spares each thread a copy of all sums and gains, but repeats the work on
  // the events. It pays once those copies no longer fit in a core's cache.
  const int64_t shares = threads > 1 && bytes > mebibyte && tiles >= 2 * threads ? threads : 1;
  return {.queue_depth = 4,
          .accumulator_bytes = bytes,
          .shares = shares,
          .make_accumulator = [prepared, local, shares](int64_t share) {
            return std::make_unique<EventAccumulator>(*prepared, local, share, shares);
          }};
}

}  // namespace glmfeed::trainer::cpu
