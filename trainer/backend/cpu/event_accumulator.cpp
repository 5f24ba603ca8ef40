// One thread's sums for a query over events.
#include <map>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// The more rows, the more events share the making of each filter. This takes a usual block whole.
constexpr int64_t max_chunk_rows = 12288;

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
    int64_t width = max_tile_vectors * kernels.lanes;
    while (width > kernels.lanes && width / 2 >= std::ssize(columns)) width /= 2;
    const int64_t count = std::min(width, std::ssize(columns));
    double* const own = coefficients.emplace_back(size * width).data();
    for (int64_t c = 0; c < count; ++c) {
      for (int64_t a = 0; a < size; ++a) own[a * width + c] = columns[c]->coefficients[a];
    }
    tiles.push_back({columns[0]->wanted, count, width, columns.data(), own, places});
  }

  [[nodiscard]] CurvatureLayout layout_of(SumsWanted wanted) const {
    return {wanted, query.features(), query.design};
  }
  [[nodiscard]] int64_t values_of(const EventTile& tile) const {
    const bool has_products = tile.wanted >= SumsWanted::diagonal;
    return (1 + 2 * size + (has_products ? layout_of(tile.wanted).count() : 0)) * tile.width;
  }

  Query query;
  const Kernels& kernels;
  int64_t size = query.features() + 1;
  BandedBasis basis{query.design.history()->basis};
  std::map<std::pair<SumsWanted, Measure>, Group> groups;
  std::vector<Aligned<double>> coefficients;
  std::vector<EventTile> tiles;  // Without their sums.
};

class EventAccumulator final : public Accumulator {
 public:
  explicit EventAccumulator(const EventQuery& prepared) : prepared_(prepared) {
    for (EventTile& tile : tiles_) {
      tile.loss = sums_.emplace_back(prepared.values_of(tile)).data();
      tile.gradient = tile.loss + tile.width;
      tile.first_row = tile.gradient + prepared.size * tile.width;
      tile.products = tile.first_row + prepared.size * tile.width;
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

  void add(const EventChunk& chunk) {
    if (tiles_.empty()) return;
    const SumsWanted most = tiles_.back().wanted;
    if (most >= SumsWanted::diagonal)
      block_runs_.find_in_blocks(prepared_.basis, chunk, covariates_);
    if (has_hessian(most)) row_runs_.join_into_rows(block_runs_, chunk.rows);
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
    const int64_t size = prepared_.size;
    for (int64_t a = 0; a < size; ++a) out.gradient[a] += tile.gradient[a * tile.width + c];
    if (tile.wanted == SumsWanted::gradient) return;
    const CurvatureLayout layout = prepared_.layout_of(tile.wanted);
    for (int64_t a = 0; a < size; ++a) {
      for (int64_t b = layout.first(a); b <= a; ++b) {
        out.curvature[tile.places[a] + b] += tile.products[(tile.places[a] + b) * tile.width + c];
      }
      out.curvature[layout.intercept_place(a)] += tile.first_row[a * tile.width + c];
    }
    out.curvature[layout.place(0)] = out.curvature[0];
  }

  const EventQuery& prepared_;
  std::vector<EventTile> tiles_ = prepared_.tiles;
  std::vector<Aligned<double>> sums_;
  int64_t rows_ = 0;
  int64_t idle_rows_ = 0;
  int64_t widest_ = max_tile_vectors * prepared_.kernels.lanes;
  Aligned<double> eta_{max_chunk_rows * widest_};
  Aligned<double> curvature_{max_chunk_rows * widest_};
  Aligned<double> by_lag_{prepared_.query.design.history()->basis.lags * widest_};
  std::vector<double> covariates_;
  FeatureRuns block_runs_;
  FeatureRuns row_runs_;
};

}  // namespace

PreparedQuery prepare_for_events(const Query& query, const Kernels& kernels) {
  const auto prepared = std::make_shared<EventQuery>(query, kernels);
  int64_t values = 0;
  for (const EventTile& tile : prepared->tiles) values += prepared->values_of(tile);
  return {.queue_depth = 4,
          .accumulator_bytes = values * data::size_of(data::DType::float64),
          .make_accumulator = [prepared] { return std::make_unique<EventAccumulator>(*prepared); }};
}

}  // namespace glmfeed::trainer::cpu
