// One thread's sums for a query over events.
#include <map>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/accumulator.hpp"
#include "trainer/backend/cpu/feature_runs.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// The more rows, the more events share the making of each filter. This takes a usual block whole.
constexpr int64_t max_chunk_rows = 12288;

class EventQuery final : public PreparedQuery {
 public:
  struct Group {
    SumsWanted wanted;
    CurvatureLayout layout;
    std::vector<int64_t> places;
    std::vector<const QueryColumn*> columns;
  };

  EventQuery(Query asked, const Kernels& chosen)
      : query(std::move(asked)), kernels(chosen), basis(query.design.history()->basis) {
    for (const QueryColumn& column : query.columns) {
      const CurvatureLayout layout(column.wanted, query.features(), query.design);
      groups.try_emplace({column.wanted, column.measure}, Group{column.wanted, layout})
          .first->second.columns.push_back(&column);
    }
    for (auto& [kind, group] : groups) {
      for (int64_t a = 0; a < size(); ++a) group.places.push_back(group.layout.place(a));
      for (int64_t first = 0; first < std::ssize(group.columns); first += tiles.back().count) {
        add_tile(group, first);
      }
    }
  }

  [[nodiscard]] int64_t size() const { return query.features() + 1; }
  [[nodiscard]] CurvatureLayout layout_of(const EventTile& tile) const {
    return {tile.wanted, query.features(), query.design};
  }
  [[nodiscard]] int64_t products_of(const EventTile& tile) const {
    return tile.wanted >= SumsWanted::diagonal ? layout_of(tile).count() : 0;
  }
  [[nodiscard]] int64_t values_of(const EventTile& tile) const {
    return (1 + 2 * size() + products_of(tile)) * tile.width;
  }

  [[nodiscard]] size_t queue_depth() const override { return 4; }
  [[nodiscard]] int64_t accumulator_bytes() const override {
    int64_t values = 0;
    for (const EventTile& tile : tiles) values += values_of(tile);
    return values * data::size_of(data::DType::float64);
  }
  [[nodiscard]] std::unique_ptr<Accumulator> make_accumulator() const override;

  Query query;
  const Kernels& kernels;
  BandedBasis basis;
  std::map<std::pair<SumsWanted, Measure>, Group> groups;
  std::vector<EventTile> tiles;  // Without their sums.

 private:
  void add_tile(const Group& group, int64_t first) {
    const int64_t left = std::ssize(group.columns) - first;
    int64_t width = max_tile_vectors * kernels.lanes;
    while (width > kernels.lanes && width / 2 >= left) width /= 2;
    const Aligned<double>& coefficients = coefficients_.emplace_back(size() * width);
    const EventTile& tile = tiles.emplace_back(EventTile{group.wanted, std::min(width, left), width,
                                                         &group.columns[first], coefficients.data(),
                                                         group.places.data()});
    for (int64_t c = 0; c < tile.count; ++c) {
      for (int64_t a = 0; a < size(); ++a)
        coefficients[a * width + c] = tile.columns[c]->coefficients[a];
    }
  }

  std::vector<Aligned<double>> coefficients_;
};

class EventAccumulator final : public Accumulator {
 public:
  explicit EventAccumulator(const EventQuery& prepared)
      : prepared_(prepared),
        tiles_(prepared.tiles),
        eta_(max_chunk_rows * widest()),
        curvature_(max_chunk_rows * widest()),
        by_lag_(prepared.query.design.history()->basis.lags * widest()) {
    for (EventTile& tile : tiles_) {
      tile.loss = sums_.emplace_back(prepared.values_of(tile)).data();
      tile.gradient = tile.loss + tile.width;
      tile.first_row = tile.gradient + prepared.size() * tile.width;
      tile.products = tile.first_row + prepared.size() * tile.width;
    }
  }

  void add(const data::Schema& schema, const data::Block& stored) override {
    const design::BlockView block(schema, stored);
    const EventRows rows(block, *prepared_.query.design.history(), max_chunk_rows);
    for (const EventChunk& chunk : rows.chunks) {
      if (block.covariates != nullptr) centre_covariates(*block.covariates, chunk);
      add(chunk);
    }
    rows_ += block.rows;
    idle_rows_ += rows.idle_rows;
  }

  void add_to(Sums& sums) const override {
    sums.rows += rows_;
    sums.weight += static_cast<double>(rows_);
    for (const EventTile& tile : tiles_) {
      for (int64_t c = 0; c < tile.count; ++c) {
        add_column(tile, c, sums.columns[tile.columns[c] - prepared_.query.columns.data()]);
      }
    }
    add_idle_rows(prepared_.query, idle_rows_, sums);
  }

  void list_fields(Fields& field) override {
    field("rows", rows_);
    field("idle_rows", idle_rows_);
    field.each("tiles", sums_,
               [](Fields& map, const Aligned<double>& sums) { map("sums", sums.all()); });
  }

 private:
  [[nodiscard]] int64_t widest() const { return max_tile_vectors * prepared_.kernels.lanes; }

  void centre_covariates(const data::Tensor& covariates, const EventChunk& chunk) {
    const int64_t width = covariates.columns;
    const auto centre = std::span(prepared_.query.centre).last(width);
    covariates_.resize(chunk.rows * width);
    for (int64_t row = 0; row < chunk.rows; ++row) {
      const auto values = std::span(covariates_).subspan(row * width, width);
      covariates.read_row(chunk.first_row + row, values);
      for (int64_t j = 0; j < width; ++j) values[j] -= centre[j];
    }
  }

  // The tiles are in the order of the sums that they want.
  void add(const EventChunk& chunk) {
    if (tiles_.empty()) return;
    const SumsWanted most = tiles_.back().wanted;
    if (most >= SumsWanted::diagonal)
      find_block_runs(prepared_.basis, chunk, covariates_, block_runs_);
    if (has_hessian(most)) join_into_rows(block_runs_, chunk.rows, row_runs_);
    for (const EventTile& tile : tiles_) {
      prepared_.kernels.add_events(
          {prepared_.query.likelihood, prepared_.basis, chunk, covariates_.data(),
           std::ssize(covariates_) / chunk.rows, has_hessian(tile.wanted) ? row_runs_ : block_runs_,
           eta_.data(), curvature_.data(), by_lag_.data()},
          tile);
    }
  }

  void add_column(const EventTile& tile, int64_t c, ColumnSums& out) const {
    if (tile.wanted == SumsWanted::max_predictor_change) {
      out.max_predictor_change = std::max(out.max_predictor_change, tile.loss[c]);
      return;
    }
    out.loss += tile.loss[c];
    const int64_t size = prepared_.size();
    for (int64_t a = 0; a < size; ++a) out.gradient[a] += tile.gradient[a * tile.width + c];
    if (tile.wanted == SumsWanted::gradient) return;
    const CurvatureLayout layout = prepared_.layout_of(tile);
    for (int64_t a = 0; a < size; ++a) {
      for (int64_t b = layout.first(a); b <= a; ++b) {
        out.curvature[tile.places[a] + b] += tile.products[(tile.places[a] + b) * tile.width + c];
      }
      out.curvature[layout.intercept_place(a)] += tile.first_row[a * tile.width + c];
    }
    out.curvature[layout.place(0)] = out.curvature[0];
  }

  const EventQuery& prepared_;
  std::vector<EventTile> tiles_;
  std::vector<Aligned<double>> sums_;
  int64_t rows_ = 0;
  int64_t idle_rows_ = 0;
  Aligned<double> eta_;
  Aligned<double> curvature_;
  Aligned<double> by_lag_;
  std::vector<double> covariates_;
  FeatureRuns block_runs_;
  FeatureRuns row_runs_;
};

std::unique_ptr<Accumulator> EventQuery::make_accumulator() const {
  return std::make_unique<EventAccumulator>(*this);
}

}  // namespace

std::unique_ptr<PreparedQuery> prepare_for_events(const Query& query, const Kernels& kernels) {
  return std::make_unique<EventQuery>(query, kernels);
}

}  // namespace glmfeed::trainer::cpu
