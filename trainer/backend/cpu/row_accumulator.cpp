// One thread's sums for a query over dense or CSR rows.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/rounded_products.hpp"
#include "trainer/backend/cpu/row_links.hpp"
#include "trainer/backend/cpu/waiting_rows.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// A tile is read twice, and the second read should find it in the second-level cache.
constexpr int64_t tile_bytes = 32 * kibibyte;
// With many columns, a longer tile would push their predictors out of that cache.
constexpr int64_t packed_tile_rows = 128;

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

class RowAccumulator final : public Accumulator {
 public:
  RowAccumulator(const RowQuery& query, const LocalBasis* local)
      : query_(query), local_(local), kernels_(query.kernels) {
    std::vector<const float*> rounded_coefficients;
    for (const RowSums& column : columns_) {
      if (!column.asked.support && !column.asked.is_flat) {
        dense_coefficients_.push_back(column.asked.coefficients.data());
        rounded_coefficients.push_back(column.asked.rounded_coefficients.data());
        dense_etas_.push_back(column.eta.data());
      }
      if (!column.asked.sums_features) continue;
      factors_.push_back(column.eta.data());
      sums_.push_back(column.gradient.data());
      if (column.wanted != SumsWanted::diagonal) continue;
      factors_.push_back(column.curvature.data());
      sums_.push_back(column.first_row.data());
    }
    if (query.may_round) rounded_.emplace(std::move(rounded_coefficients), sums_, query.features);
    const int64_t size = max_tile_rows * gram_side(query.features);
    if (has_gram(query.most_wanted)) rough_panels_ = Aligned<float>(size);
    if (has_gram(query.most_wanted) || query.has_many_columns) panels_ = Aligned<double>(size);
    if (query.has_many_columns || query.has_wide_sums) waiting_.emplace(factors_, sums_);
  }

  void add(const data::Schema& schema, std::span<const data::Block> blocks) override {
    for (const data::Block& block : blocks) add_block(schema, block);
    if (waiting_) waiting_->flush();
  }

  void complete() override {
    for (RowSums& column : columns_) {
      if (column.working_set) column.working_set->multiply_waiting_rows();
    }
  }

  void add_to(Sums& sums) const override {
    for (size_t fold = 0; fold < folds_.size(); ++fold) {
      sums.folds[fold].rows += folds_[fold].rows;
      sums.folds[fold].weight += folds_[fold].weight;
    }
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
  std::vector<RowSums> make_columns() {
    std::vector<RowSums> all;
    all.reserve(query_.columns.size());
    for (const RowQuery::Column& asked : query_.columns) all.emplace_back(query_, asked, scratch_);
    return all;
  }

  void add_block(const data::Schema& schema, const data::Block& block) {
    const design::BlockView view(schema, block, query_.design);
    Responses responses{view.y->float64_values(), view.y->columns, view.row_weights(),
                        view.row_offsets(), view.codes};
    if (!folds_.empty()) responses.folds = block.tensors.back().values.as<int16_t>();
    for (int64_t row = 0; const int16_t fold : responses.folds) {
      ++folds_[fold].rows;
      folds_[fold].weight +=
          responses.weights.size() > 0 ? responses.weights.as<double>()[row++] : 1;
    }
    links_.open(schema, block);
    const data::Tensor& x = *view.x;
    if (local_ != nullptr) {
      add_local(x, responses);
    } else if (query_.levels) {
      add_dense(query_.levels->numbers_of(x), responses);
    } else if (x.layout == data::Layout::dense) {
      add_dense(x, responses);
    } else {
      add_sparse(query_.sparse_centre.subtract_from(x), responses);
    }
    rows_ += view.rows;
    weight_ += view.total_weight();
  }

  void add_dense(const data::Tensor& x, const Responses& responses) {
    const int64_t columns = x.columns;
    const int64_t row_bytes = columns * data::size_of(x.dtype);
    const int64_t rows_in_cache =
        std::clamp(padded(tile_bytes / std::max<int64_t>(1, row_bytes)), padding, max_tile_rows);
    const int64_t tile_rows = query_.has_longest_tiles  ? max_tile_rows
                              : query_.has_many_columns ? packed_tile_rows
                                                        : rows_in_cache;
    // A row's padding is the start of the next row, so the last rows need a padded copy, as do all
    // rows of other types.
    const bool is_float = x.dtype == data::DType::float32 || x.dtype == data::DType::float64;
    int64_t rows_in_place = is_float && columns > 0
                                ? std::max<int64_t>(0, x.rows - (padded(columns) - 1) / columns)
                                : 0;
    // Each tile adds to all of a Hessian, which for wide rows costs more than copying a tile.
    constexpr int64_t wide = 256;
    if (query_.has_longest_tiles && columns >= wide && rows_in_place < x.rows)
      rows_in_place -= rows_in_place % tile_rows;
    const bool centres_last = !waiting_ && is_near_origin(x, query_.centre.data());
    const bool is_float32 = x.dtype == data::DType::float32;
    const DenseKernels& own = centres_last ? kernels_.uncentred_float32
                              : is_float32 ? kernels_.float32
                                           : kernels_.float64;
    const auto tile_at = [&](int64_t first, int64_t end) {
      Tile tile{x.values.data() + first * row_bytes, std::min(tile_rows, end - first), columns,
                query_.centre.data()};
      if (first + tile.rows < x.rows) tile.next = x.values.data() + (first + tile.rows) * row_bytes;
      return tile;
    };
    // Only the block's own floats stay in place, so that their products can wait for later blocks.
    const bool may_wait = query_.has_wide_sums && is_float && !query_.design.rewrites_rows();
    const auto put_off = [&](const Tile& tile) {
      if (!waiting_ || query_.is_for_loss) return;
      waiting_->add(tile, is_float ? row_bytes : columns * data::size_of(data::DType::float64),
                    own);
      if (!may_wait) waiting_->flush();
    };
    for (RowSums& column : columns_) column.of_block = {};
    for (int64_t first = 0; first < rows_in_place; first += tile_rows) {
      add_tile(tile_at(first, rows_in_place), own, responses, first);
      put_off(tile_at(first, rows_in_place));
    }
    for (int64_t first = rows_in_place; first < x.rows; first += tile_rows) {
      const Tile copy = padded_copy(tile_at(first, x.rows), x.dtype);
      add_tile(copy, own, responses, first);
      put_off(is_float ? tile_at(first, x.rows) : copy);
    }
    if (centres_last) end_uncentred_block();
  }

  // Float32 rows keep their type, and all others become float64.
  Tile padded_copy(const Tile& tile, data::DType dtype) {
    const int64_t count = tile.rows * tile.columns;
    if (dtype == data::DType::float32) {
      copied_.resize(count + padding);
      std::copy_n(static_cast<const std::byte*>(tile.values), count * sizeof(float),
                  reinterpret_cast<std::byte*>(copied_.data()));
      return {copied_.data(), tile.rows, tile.columns, tile.centre};
    }
    converted_.resize(count + padding);
    data::to_float64(dtype, static_cast<const std::byte*>(tile.values),
                     std::span(converted_).first(count));
    return {converted_.data(), tile.rows, tile.columns, tile.centre};
  }

  [[nodiscard]] bool rounds(const DenseKernels& kernels) const {
    return rounded_ && &kernels == &kernels_.uncentred_float32;
  }

  void add_tile(const Tile& tile, const DenseKernels& kernels, const Responses& responses,
                int64_t first) {
    const int64_t dense = std::ssize(dense_etas_);
    if (query_.has_many_columns) {
      kernels.predict_many(tile, panels_.data(), dense, dense_coefficients_.data(),
                           dense_etas_.data());
    } else if (rounds(kernels)) {
      rounded_->predict(kernels_, tile, dense_etas_.data());
    } else {
      kernels.predict(tile, dense, dense_coefficients_.data(), dense_etas_.data());
    }
    for (const RowSums& column : columns_) {
      const std::span eta(column.eta.data(), tile.rows);
      if (column.asked.is_flat) {
        std::ranges::fill(eta, 0);
      } else if (&kernels == &kernels_.uncentred_float32) {
        for (const double at_centre = column.asked.at_centre; double& value : eta)
          value -= at_centre;
      }
    }
    &kernels == &kernels_.float64 ? predict_supports<double>(tile, responses, first)
                                  : predict_supports<float>(tile, responses, first);
    if (query_.levels && responses.codes != nullptr) {
      slots_.resize((max_tile_rows + rows_ahead) * responses.codes->columns);
      query_.levels->find_slots(*responses.codes, first, tile.rows, slots_.data());
      for (const RowSums& column : columns_) {
        query_.levels->predict(column.asked.by_slot.data(), slots_.data(), tile.rows,
                               column.eta.data());
      }
    }
    links_.apply(responses, first, tile.rows);
    if (!query_.is_for_loss) add_products(tile, kernels);
  }

  template <class T>
  void predict_supports(const Tile& tile, const Responses& responses, int64_t first) {
    for (int64_t i = 0; has_supports_ && i < tile.rows; ++i) {
      // The processor cannot foresee scattered reads, and all of the row will be wanted soon.
      const T* row = static_cast<const T*>(tile.values) + i * tile.columns;
      for (int64_t j = 0; !query_.is_for_loss && j < tile.columns; j += 64 / sizeof(T))
        __builtin_prefetch(row + j, 0, 2);
      for (const RowSums& column : columns_) {
        const auto& support = column.asked.support;
        if (!support) continue;
        const double* coefficients = column.asked.support_coefficients.data();
        column.eta[i] =
            column.takes(responses, first + i) ? support->dot<T>(tile, i, coefficients) : 0;
      }
    }
  }

  void end_uncentred_block() {
    if (rounded_) rounded_->end_block();
    const auto subtract = [&](double times, const Aligned<double>& sums) {
      for (int64_t j = 0; j < query_.features; ++j) sums[j] -= times * query_.centre[j];
    };
    for (RowSums& column : columns_) {
      column.is_rounded = rounded_.has_value();
      if (!column.asked.sums_features) continue;
      subtract(column.of_block.slope, column.gradient);
      if (column.wanted == SumsWanted::diagonal)
        subtract(column.of_block.curvature, column.first_row);
    }
  }

  void add_products(const Tile& tile, const DenseKernels& kernels) {
    for (RowSums& column : columns_) {
      const double* curvature = column.curvature.data();
      if (column.levels) column.levels->add(tile, slots_.data(), column.eta.data(), curvature);
      if (column.working_set) {
        &kernels == &kernels_.float64 ? column.working_set->add_dense<double>(tile, curvature)
                                      : column.working_set->add_dense<float>(tile, curvature);
      }
      if (tile.columns == 0) continue;
      if (column.wanted == SumsWanted::diagonal) {
        kernels.accumulate_squares(tile, curvature, column.diagonal.data());
      } else if (column.wanted == SumsWanted::rough_hessian) {
        kernels.rough_gram(tile, curvature, rough_panels_.data(), column.matrix.data(), 0);
      } else if (has_gram(column.wanted)) {
        kernels.gram(tile, curvature, panels_.data(), column.matrix.data(), 0);
      }
    }
    if (rounds(kernels)) {
      rounded_->accumulate(kernels_, tile, factors_.data());
    } else if (!waiting_) {
      kernels.accumulate(tile, std::ssize(sums_), factors_.data(), sums_.data());
    }
  }

  void add_sparse(const data::Tensor& x, const Responses& responses) {
    constexpr int64_t tile_rows = 32;
    const double* values = x.values.as<double>().data();
    const int32_t* indices = x.indices.as<int32_t>().data();
    const int64_t* offsets = x.offsets.as<int64_t>().data();
    for (int64_t first = 0; first < x.rows; first += tile_rows) {
      const int64_t rows = std::min(tile_rows, x.rows - first);
      for (const RowSums& column : columns_) {
        const double* coefficients = column.asked.coefficients.data();
        for (int64_t i = 0; i < rows; ++i) {
          const int64_t begin = offsets[first + i];
          const int64_t count = column.asked.is_flat ? 0 : offsets[first + i + 1] - begin;
          column.eta[i] = sparse_dot(values + begin, indices + begin, count, coefficients);
        }
      }
      links_.apply(responses, first, rows);
      for (RowSums& column : columns_) {
        if (column.asked.sums_features) column.add_sparse_rows(x, first, rows);
      }
    }
  }

  void add_local(const data::Tensor& x, const Responses& responses) {
    constexpr int64_t tile_rows = 64;
    const Bytes numbers = x.float64_values();
    const data::Tensor* codes = responses.codes;
    std::vector<design::RowInputs> inputs;
    converted_.resize(tile_rows * local_->row_values());
    slots_.resize(converted_.size());
    for (int64_t first = 0; first < x.rows; first += tile_rows) {
      inputs.resize(std::min(tile_rows, x.rows - first));
      for (int64_t row = first; design::RowInputs & own : inputs) {
        own = {
            numbers.as<double>().data() + row * x.columns,
            codes == nullptr ? nullptr : codes->values.as<int32_t>().data() + row * codes->columns};
        ++row;
      }
      local_->expand(inputs, converted_.data(), slots_.data());
      const LocalRows tile{converted_.data(), slots_.data(), std::ssize(inputs),
                           local_->row_values(), local_->values_in_fours()};
      for (const RowSums& column : columns_)
        kernels_.predict_local(tile, column.asked.coefficients.data(), column.eta.data());
      links_.apply(responses, first, tile.rows);
      for (RowSums& column : columns_) {
        if (column.asked.sums_features) column.add_local_rows(tile, kernels_);
      }
    }
  }

  const RowQuery& query_;
  const LocalBasis* local_;
  const Kernels& kernels_;
  int64_t rows_ = 0;
  double weight_ = 0;
  std::vector<data::FoldSize> folds_ = std::vector<data::FoldSize>(query_.folds);
  GramScratch scratch_;
  std::vector<RowSums> columns_ = make_columns();
  RowLinks links_{query_, columns_};
  // The pairs that `predict` takes: those of the columns that are not flat and have no support.
  std::vector<const double*> dense_coefficients_;
  std::vector<double*> dense_etas_;
  // The pairs that `accumulate` takes: slopes and gradients, curvatures and first rows.
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  std::optional<WaitingRows> waiting_;  // With many columns or wide sums, it takes those pairs.
  bool has_supports_ = std::ranges::any_of(
      query_.columns, [](const RowQuery::Column& asked) { return asked.support.has_value(); });
  std::optional<RoundedProducts> rounded_;
  std::vector<float> copied_;
  std::vector<double> converted_;
  std::vector<int32_t> slots_;  // The current tile's level slots, or its local features.
  Aligned<double> panels_;
  Aligned<float> rough_panels_;
};

}  // namespace

PreparedQuery prepare_for_rows(const Query& query, const LocalBasis* local,
                               const Kernels& kernels) {
  const auto prepared = std::make_shared<RowQuery>(query, kernels);
  const int64_t own = prepared->features;
  int64_t values = 0;
  for (const QueryColumn& column : query.columns) {
    values += 3 * max_tile_rows + (column.wanted == SumsWanted::diagonal ? 6 : 1) * own;
    if (has_gram(column.wanted)) values += gram_side(own) * gram_side(own);
    if (prepared->levels) values += LevelSums::size(*prepared->levels, column.wanted);
  }
  for (const RowQuery::Column& column : prepared->columns)
    values += column.working_set ? column.working_set->values() : 0;
  return {
      .queue_depth = 64,
      .accumulator_bytes = values * data::size_of(data::DType::float64),
      .least_rows = prepared->has_wide_sums && query.design.layout == data::Layout::dense ? 24 : 1,
      .make_accumulator = [prepared, local](int64_t /*share*/) {
        return std::make_unique<RowAccumulator>(*prepared, local);
      }};
}

}  // namespace glmfeed::trainer::cpu
