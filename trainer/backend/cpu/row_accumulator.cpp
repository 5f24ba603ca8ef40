// One thread's sums for a query over dense or CSR rows.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/row_query.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// A tile is read twice, and the second read should find it in the second-level cache.
constexpr int64_t tile_bytes = 32 * kibibyte;
// With many columns, a longer tile would push their predictors out of that cache.
constexpr int64_t packed_tile_rows = 128;

bool is_plain_poisson(RowRule rule) {
  return rule.is_plain() && rule.likelihood.family == Family::poisson &&
         rule.likelihood.link == Link::log;
}

// Whether every column strays so far from its centre that subtracting it last costs only a few
// bits.
bool is_near_origin(const data::Tensor& x, const double* centre) {
  constexpr int64_t rows = 16;
  constexpr int strays_needed = 2;
  constexpr double harmless_ratio = 16;
  if (x.dtype != data::DType::float32 || x.rows < rows) return false;
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t i = 0, strays = 0; strays < strays_needed; ++i) {
      if (i == rows) return false;
      float value = 0;  // A received frame may be unaligned.
      std::memcpy(&value, x.values.data() + (i * x.columns + j) * sizeof(value), sizeof(value));
      strays += harmless_ratio * std::abs(value - centre[j]) >= std::abs(centre[j]) ? 1 : 0;
    }
  }
  return true;
}

double sparse_dot(const double* values, const int32_t* indices, int64_t count,
                  const double* coefficients) {
  std::array<double, 4> sums{};  // Apart, so that each addition need not wait for the last.
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {
    for (int i = 0; i < 4; ++i) sums[i] += values[k + i] * coefficients[indices[k + i]];
  }
  for (; k < count; ++k) sums[0] += values[k] * coefficients[indices[k]];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void sparse_add(const double* __restrict values, const int32_t* __restrict indices, int64_t count,
                double factor, double* __restrict sums) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < count; ++k) sums[indices[k]] += factor * values[k];
}

void sparse_add_three(const double* __restrict values, const int32_t* __restrict indices,
                      int64_t count, double slope, double curvature, double* __restrict triples) {
#pragma GCC unroll 2
  for (int64_t k = 0; k < count; ++k) {
    double* const sums = triples + int64_t{3} * indices[k];
    sums[0] += slope * values[k];
    sums[1] += curvature * values[k];
    sums[2] += curvature * values[k] * values[k];
  }
}

// The current block's targets, weights and offsets, as float64.
struct Responses {
  Bytes targets;
  int64_t outputs = 0;
  Bytes weights;
  Bytes offsets;
  const data::Tensor* codes = nullptr;
};

// The sums of one column of the query.
struct RowSums {
  RowSums(const RowQuery& query, const RowQuery::Column& column)
      : asked(column), features(query.features) {
    if (wanted == SumsWanted::max_predictor_change) return;
    const int64_t size = padded(features);
    gradient = Aligned<double>(size);
    if (query.levels) levels.emplace(*query.levels, wanted);
    if (has_hessian(wanted)) matrix = Aligned<double>(side * side);
    if (wanted != SumsWanted::diagonal) return;
    first_row = Aligned<double>(size);
    diagonal = Aligned<double>(size);
    triples = Aligned<double>(3 * size);
  }

  void code_targets(const Responses& responses, int64_t first, int64_t rows) {
    const int64_t outputs = responses.outputs;
    const double* targets = &responses.targets.as<double>()[first * outputs + asked.target];
    const std::span own(coded.data(), rows);
    for (int64_t i = 0; i < rows; ++i) own[i] = targets[i * outputs];
    if (asked.coding != Coding{}) std::ranges::transform(own, own.begin(), asked.coding);
    has_few_counts = asked.takers >= many_vectors && is_plain_poisson(asked.rule) &&
                     std::ranges::max(own) <= max_few_counts;
    if (!has_few_counts) return;
    const auto weights = responses.weights.as<double>();
    double sum = 0;
    for (int64_t i = 0; i < rows; ++i) {
      const double y = own[i];
      if (y > 0) sum += (weights.empty() ? y : y * weights[first + i]) * (std::log(y) - 1);
    }
    shared_loss = sum;
  }

  void add_sparse_rows(const data::Tensor& x, int64_t first, int64_t rows) const {
    const int64_t* offsets = x.offsets.as<int64_t>().data() + first;
    for (int64_t i = 0; i < rows; ++i) {
      const double* values = x.values.as<double>().data() + offsets[i];
      const int32_t* indices = x.indices.as<int32_t>().data() + offsets[i];
      const int64_t count = offsets[i + 1] - offsets[i];
      const double bend = curvature[i];
      if (wanted == SumsWanted::diagonal) {
        sparse_add_three(values, indices, count, eta[i], bend, triples.data());
        continue;
      }
      sparse_add(values, indices, count, eta[i], gradient.data());
      if (has_hessian(wanted)) {
        for (int64_t k = 0; k < count; ++k) {
          sparse_add(values, indices, k + 1, bend * values[k], &matrix[indices[k] * side]);
        }
        sparse_add(values, indices, count, bend, &matrix[x.columns * side]);
      }
    }
  }

  void add_own(ColumnSums& out) const {
    const int64_t size = features + 1;
    const auto add = [&](double* to, double intercept, const double* rest, int64_t count) {
      to[0] += intercept;
      for (int64_t j = 0; j < count; ++j) to[j + 1] += rest[j];
    };
    out.loss += scalars.loss;
    add(out.gradient.data(), scalars.slope, gradient.data(), features);
    double* sums = out.curvature.data();
    if (wanted == SumsWanted::diagonal) {
      add(sums, scalars.curvature, first_row.data(), features);
      add(sums + size, scalars.curvature, diagonal.data(), features);
      for (int64_t j = 0; j < features; ++j) {
        out.gradient[j + 1] += triples[3 * j];
        sums[j + 1] += triples[3 * j + 1];
        sums[size + j + 1] += triples[3 * j + 2];
      }
    } else if (has_hessian(wanted)) {
      sums[0] += scalars.curvature;
      for (int64_t j = 0; j < features; ++j) {
        add(sums + (j + 1) * size, matrix[features * side + j], &matrix[j * side], j + 1);
      }
    }
  }

  void add_to(ColumnSums& out) const {
    out.max_predictor_change = std::max(out.max_predictor_change, max_predictor_change);
    if (wanted == SumsWanted::max_predictor_change) return;
    if (!levels) return add_own(out);
    ColumnSums of_numbers;
    of_numbers.gradient.resize(features + 1);
    of_numbers.curvature.resize(CurvatureLayout(wanted, features).count());
    add_own(of_numbers);
    levels->add_to(of_numbers, out);
  }

  void list_fields(Fields& field) {
    field("loss", scalars.loss);
    field("slope", scalars.slope);
    field("curvature", scalars.curvature);
    field("max_predictor_change", max_predictor_change);
    field("gradient", gradient.all());
    field("first_row", first_row.all());
    field("diagonal", diagonal.all());
    field("matrix", matrix.all());
    field("triples", triples.all());
    if (levels) field("levels", *levels);
  }

  const RowQuery::Column& asked;
  SumsWanted wanted = asked.wanted;
  int64_t features;
  int64_t side = gram_side(features);
  LinkSums scalars;
  LinkSums of_block;  // The sums over the current block so far.
  double max_predictor_change = 0;
  Aligned<double> gradient;
  Aligned<double> first_row;  // With SumsWanted::diagonal.
  Aligned<double> diagonal;
  Aligned<double> triples;  // Sparse rows add the three above here, in one cache line.
  Aligned<double> matrix;   // With a Hessian: see DenseKernels::gram.
  // For the rows of the current tile. `eta` turns into the slope.
  Aligned<double> eta{max_tile_rows};
  Aligned<double> curvature{max_tile_rows};
  Aligned<double> coded{max_tile_rows};
  std::optional<LevelSums> levels;
  bool has_few_counts = false;
  double shared_loss = 0;  // What FewCounts then leaves out.
};

class RowAccumulator final : public Accumulator {
 public:
  explicit RowAccumulator(const RowQuery& query) : query_(query), kernels_(query.kernels) {
    for (const RowQuery::Column& asked : query.columns) columns_.emplace_back(query, asked);
    for (const RowSums& column : columns_) {
      etas_.push_back(column.eta.data());
      coded_.push_back(columns_[column.asked.coded_by].coded.data());
      if (column.wanted == SumsWanted::max_predictor_change) continue;
      factors_.push_back(column.eta.data());
      sums_.push_back(column.gradient.data());
      if (column.wanted != SumsWanted::diagonal) continue;
      factors_.push_back(column.curvature.data());
      sums_.push_back(column.first_row.data());
    }
    const int64_t size = max_tile_rows * gram_side(query.features);
    if (has_hessian(query.most_terms)) rough_panels_ = Aligned<float>(size);
    if (has_hessian(query.most_terms) || query.has_many_columns) panels_ = Aligned<double>(size);
  }

  void add(const data::Schema& schema, const data::Block& block) override {
    const design::BlockView view(schema, block, query_.design);
    const Responses responses{view.y->float64_values(), view.y->columns, view.row_weights(),
                              view.row_offsets(), view.codes};
    const data::Tensor& x = *view.x;
    if (query_.levels) {
      add_dense(data::Tensor::dense(data::DType::float64, x.rows, x.columns, x.float64_values()),
                responses);
    } else if (x.layout == data::Layout::dense) {
      add_dense(x, responses);
    } else {
      add_sparse(query_.sparse_centre.subtract_from(x), responses);
    }
    rows_ += view.rows;
    weight_ += view.total_weight();
  }

  void add_to(Sums& sums) const override {
    sums.rows += rows_;
    sums.weight += weight_;
    for (size_t c = 0; c < columns_.size(); ++c) columns_[c].add_to(sums.columns[c]);
  }

  void list_fields(Fields& field) override {
    field("rows", rows_);
    field("weight", weight_);
    field("columns", std::span(columns_));
  }

 private:
  void add_dense(const data::Tensor& x, const Responses& responses) {
    const int64_t columns = x.columns;
    const int64_t row_bytes = columns * data::size_of(x.dtype);
    const int64_t rows_in_cache =
        std::clamp(padded(tile_bytes / std::max<int64_t>(1, row_bytes)), padding, max_tile_rows);
    const int64_t tile_rows = has_hessian(query_.most_terms) ? max_tile_rows
                              : query_.has_many_columns      ? packed_tile_rows
                                                             : rows_in_cache;
    // A row's padding is the start of the next row, so the last rows need a padded copy, as do all
    // rows of other types.
    const bool is_float = x.dtype == data::DType::float32 || x.dtype == data::DType::float64;
    const int64_t rows_in_place =
        is_float && columns > 0 ? std::max<int64_t>(0, x.rows - (padded(columns) - 1) / columns)
                                : 0;
    const bool centres_last = !query_.has_many_columns && is_near_origin(x, query_.centre.data());
    const DenseKernels& own = centres_last                      ? kernels_.uncentred_float32
                              : x.dtype == data::DType::float32 ? kernels_.float32
                                                                : kernels_.float64;
    const auto tile_at = [&](int64_t first, int64_t end) {
      return Tile{x.values.data() + first * row_bytes, std::min(tile_rows, end - first), columns,
                  query_.centre.data()};
    };
    for (RowSums& column : columns_) column.of_block = {};
    for (int64_t first = 0; first < rows_in_place; first += tile_rows) {
      add_tile(tile_at(first, rows_in_place), own, responses, first);
    }
    if (centres_last && !query_.is_for_loss) centre_block_sums();
    for (int64_t first = rows_in_place; first < x.rows; first += tile_rows) {
      Tile tile = tile_at(first, x.rows);
      converted_.resize(tile.rows * columns + padding);
      data::to_float64(x.dtype, static_cast<const std::byte*>(tile.values),
                       std::span(converted_).first(tile.rows * columns));
      tile.values = converted_.data();
      add_tile(tile, kernels_.float64, responses, first);
    }
  }

  void add_tile(const Tile& tile, const DenseKernels& kernels, const Responses& responses,
                int64_t first) {
    query_.has_many_columns
        ? kernels.predict_many(tile, panels_.data(), std::ssize(etas_), query_.coefficients.data(),
                               etas_.data())
        : kernels.predict(tile, std::ssize(etas_), query_.coefficients.data(), etas_.data());
    for (size_t c = 0; &kernels == &kernels_.uncentred_float32 && c < columns_.size(); ++c) {
      const double at_centre = query_.columns[c].at_centre;
      for (double& eta : std::span(etas_[c], tile.rows)) eta -= at_centre;
    }
    if (query_.levels && responses.codes != nullptr) {
      slots_.resize(tile.rows * responses.codes->columns);
      query_.levels->find_slots(*responses.codes, first, tile.rows, slots_.data());
      for (const RowSums& column : columns_) {
        query_.levels->predict(column.asked.levels, slots_.data(), tile.rows, column.eta.data());
      }
    }
    apply_links(responses, first, tile.rows);
    if (!query_.is_for_loss) add_products(tile, kernels);
  }

  void centre_block_sums() {
    const auto subtract = [&](double times, const Aligned<double>& sums) {
      for (int64_t j = 0; j < query_.features; ++j) sums[j] -= times * query_.centre[j];
    };
    for (const RowSums& column : columns_) {
      if (column.wanted >= SumsWanted::gradient) subtract(column.of_block.slope, column.gradient);
      if (column.wanted == SumsWanted::diagonal)
        subtract(column.of_block.curvature, column.first_row);
    }
  }

  void add_products(const Tile& tile, const DenseKernels& kernels) {
    for (RowSums& column : columns_) {
      const double* curvature = column.curvature.data();
      if (column.levels) column.levels->add(tile, slots_.data(), column.eta.data(), curvature);
      if (column.wanted == SumsWanted::diagonal) {
        kernels.accumulate_squares(tile, curvature, column.diagonal.data());
      } else if (column.wanted == SumsWanted::rough_hessian) {
        kernels.rough_gram(tile, curvature, rough_panels_.data(), column.matrix.data());
      } else if (column.wanted == SumsWanted::hessian) {
        kernels.gram(tile, curvature, panels_.data(), column.matrix.data());
      }
    }
    query_.has_many_columns
        ? kernels.accumulate_many(tile, panels_.data(), std::ssize(sums_), factors_.data(),
                                  sums_.data())
        : kernels.accumulate(tile, std::ssize(sums_), factors_.data(), sums_.data());
  }

  void add_sparse(const data::Tensor& x, const Responses& responses) {
    constexpr int64_t tile_rows = 32;
    const double* values = x.values.as<double>().data();
    const int32_t* indices = x.indices.as<int32_t>().data();
    const int64_t* offsets = x.offsets.as<int64_t>().data();
    for (int64_t first = 0; first < x.rows; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, x.rows - first);
      for (size_t c = 0; c < columns_.size(); ++c) {
        for (int64_t i = 0; i < rows && !query_.columns[c].rule.is_pair; ++i) {
          const int64_t begin = offsets[first + i];
          columns_[c].eta[i] = sparse_dot(values + begin, indices + begin,
                                          offsets[first + i + 1] - begin, query_.coefficients[c]);
        }
      }
      apply_links(responses, first, rows);
      if (query_.is_for_loss) continue;
      for (const RowSums& column : columns_) {
        if (column.wanted >= SumsWanted::gradient) column.add_sparse_rows(x, first, rows);
      }
    }
  }

  void prepare_link(RowSums& column, const Responses& responses, int64_t first, int64_t rows) {
    const RowQuery::Column& asked = column.asked;
    const std::span eta(column.eta.data(), rows);
    if (asked.wanted == SumsWanted::max_predictor_change) {
      column.max_predictor_change = std::max(
          column.max_predictor_change, kernels_.largest_size(eta.data(), rows, asked.intercept));
      return;
    }
    if (asked.rule.is_pair) return;
    if (asked.takers > 0) column.code_targets(responses, first, rows);
    if (responses.offsets.size() > 0) {
      const double* offsets = &responses.offsets.as<double>()[first];
      for (int64_t i = 0; i < rows; ++i) eta[i] += offsets[i];
    }
    if (query_.softmax_groups.empty()) return;
    for (double& value : eta) value += asked.intercept;
  }

  // Turns the predictors of all columns into slopes.
  void apply_links(const Responses& responses, int64_t first, int64_t rows) {
    for (RowSums& column : columns_) prepare_link(column, responses, first, rows);
    for (const SoftmaxGroup& group : query_.softmax_groups) {
      kernels_.softmax(group, rows, &coded_[group.first], &etas_[group.first]);
    }
    const bool is_weighted = responses.weights.size() > 0;
    if (is_weighted) std::copy_n(&responses.weights.as<double>()[first], rows, row_weights_.data());
    for (RowSums& column : columns_) {
      const RowQuery::Column& asked = column.asked;
      if (asked.wanted == SumsWanted::max_predictor_change) continue;
      const RowSums& coder = columns_[asked.coded_by];
      const bool has_few_counts = coder.has_few_counts && is_plain_poisson(asked.rule);
      const LinkSums sums = kernels_.link(
          asked.rule, {rows, coder.coded.data(), is_weighted ? row_weights_.data() : nullptr,
                       query_.softmax_groups.empty() ? asked.intercept : 0, column.eta.data(),
                       column.curvature.data(), has_few_counts});
      column.scalars.loss += sums.loss + (has_few_counts ? coder.shared_loss : 0);
      column.scalars.slope += sums.slope;
      column.scalars.curvature += sums.curvature;
      column.of_block.slope += sums.slope;
      column.of_block.curvature += sums.curvature;
    }
  }

  const RowQuery& query_;
  const Kernels& kernels_;
  int64_t rows_ = 0;
  double weight_ = 0;
  std::vector<RowSums> columns_;
  std::vector<double*> etas_;
  std::vector<const double*> coded_;
  // The pairs that `accumulate` takes: slopes and gradients, curvatures and first rows.
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  Aligned<double> row_weights_{max_tile_rows};
  std::vector<double> converted_;
  std::vector<int32_t> slots_;  // The level slots of the current tile's rows.
  Aligned<double> panels_;
  Aligned<float> rough_panels_;
};

}  // namespace

PreparedQuery prepare_for_rows(const Query& query, const Kernels& kernels) {
  const auto prepared = std::make_shared<RowQuery>(query, kernels);
  const int64_t all = prepared->features + (prepared->levels ? prepared->levels->slots() : 0);
  int64_t values = 0;
  for (const QueryColumn& column : query.columns) {
    values += 3 * max_tile_rows + (column.wanted == SumsWanted::diagonal ? 6 : 1) * all;
    if (has_hessian(column.wanted)) values += gram_side(all) * gram_side(all);
  }
  return {.queue_depth = 64,
          .accumulator_bytes = values * data::size_of(data::DType::float64),
          .make_accumulator = [prepared] { return std::make_unique<RowAccumulator>(*prepared); }};
}

}  // namespace glmfeed::trainer::cpu
