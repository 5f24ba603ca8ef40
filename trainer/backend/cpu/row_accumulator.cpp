// One thread's sums for a query over dense or CSR rows.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/serializer.hpp"
#include "trainer/backend/cpu/row_sums.hpp"
#include "trainer/backend/cpu/waiting_rows.hpp"
#include "trainer/query/replicate_weights.hpp"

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
    for (const RowQuery::Column& asked : query.columns)
      columns_.emplace_back(query, asked, scratch_);
    for (const RowSums& column : columns_) {
      etas_.push_back(column.eta.data());
      if (!column.asked.support) {
        dense_coefficients_.push_back(column.asked.coefficients.data());
        dense_etas_.push_back(column.eta.data());
      }
      coded_.push_back(columns_[column.asked.coded_by].coded.data());
      if (column.wanted == SumsWanted::max_predictor_change) continue;
      factors_.push_back(column.eta.data());
      sums_.push_back(column.gradient.data());
      if (column.wanted != SumsWanted::diagonal) continue;
      factors_.push_back(column.curvature.data());
      sums_.push_back(column.first_row.data());
    }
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
    if (query_.bootstrap_seed) replicate_weights_.emplace(*query_.bootstrap_seed, schema, block);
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
    const int64_t tile_rows = has_gram(query_.most_wanted) ? max_tile_rows
                              : query_.has_many_columns    ? packed_tile_rows
                                                           : rows_in_cache;
    // A row's padding is the start of the next row, so the last rows need a padded copy, as do all
    // rows of other types.
    const bool is_float = x.dtype == data::DType::float32 || x.dtype == data::DType::float64;
    int64_t rows_in_place = is_float && columns > 0
                                ? std::max<int64_t>(0, x.rows - (padded(columns) - 1) / columns)
                                : 0;
    // Each tile adds to all of a Hessian, which for wide rows costs more than copying a tile.
    constexpr int64_t wide = 256;
    if (has_gram(query_.most_wanted) && columns >= wide && rows_in_place < x.rows)
      rows_in_place -= rows_in_place % tile_rows;
    const bool centres_last = !waiting_ && is_near_origin(x, query_.centre.data());
    const DenseKernels& own = centres_last                      ? kernels_.uncentred_float32
                              : x.dtype == data::DType::float32 ? kernels_.float32
                                                                : kernels_.float64;
    const auto tile_at = [&](int64_t first, int64_t end) {
      return Tile{x.values.data() + first * row_bytes, std::min(tile_rows, end - first), columns,
                  query_.centre.data()};
    };
    // Only the block's own floats stay in place, so that their products can wait for later blocks.
    const bool may_wait = query_.has_wide_sums && is_float && !query_.design.rewrites_rows();
    const auto put_off = [&](const Tile& tile, int64_t bytes, const DenseKernels& kernels) {
      if (!waiting_ || query_.is_for_loss) return;
      waiting_->add(tile, bytes, kernels);
      if (!may_wait) waiting_->flush();
    };
    for (RowSums& column : columns_) column.of_block = {};
    for (int64_t first = 0; first < rows_in_place; first += tile_rows) {
      add_tile(tile_at(first, rows_in_place), own, responses, first);
      put_off(tile_at(first, rows_in_place), row_bytes, own);
    }
    if (centres_last && !query_.is_for_loss) centre_block_sums();
    for (int64_t first = rows_in_place; first < x.rows; first += tile_rows) {
      Tile tile = tile_at(first, x.rows);
      converted_.resize(tile.rows * columns + padding);
      data::to_float64(x.dtype, static_cast<const std::byte*>(tile.values),
                       std::span(converted_).first(tile.rows * columns));
      tile.values = converted_.data();
      add_tile(tile, kernels_.float64, responses, first);
      is_float ? put_off(tile_at(first, x.rows), row_bytes, own)
               : put_off(tile, columns * data::size_of(data::DType::float64), kernels_.float64);
    }
  }

  void add_tile(const Tile& tile, const DenseKernels& kernels, const Responses& responses,
                int64_t first) {
    const int64_t dense = std::ssize(dense_etas_);
    query_.has_many_columns
        ? kernels.predict_many(tile, panels_.data(), dense, dense_coefficients_.data(),
                               dense_etas_.data())
        : kernels.predict(tile, dense, dense_coefficients_.data(), dense_etas_.data());
    for (size_t c = 0; &kernels == &kernels_.uncentred_float32 && c < columns_.size(); ++c) {
      const double at_centre = query_.columns[c].at_centre;
      for (double& eta : std::span(etas_[c], tile.rows)) eta -= at_centre;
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
    apply_links(responses, first, tile.rows);
    if (!query_.is_for_loss) add_products(tile, kernels);
  }

  template <class T>
  void predict_supports(const Tile& tile, const Responses& responses, int64_t first) {
    for (int64_t i = 0; dense_etas_.size() < etas_.size() && i < tile.rows; ++i) {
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
    if (!waiting_) kernels.accumulate(tile, std::ssize(sums_), factors_.data(), sums_.data());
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
      for (RowSums& column : columns_) {
        if (column.wanted >= SumsWanted::gradient) column.add_sparse_rows(x, first, rows);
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
      apply_links(responses, first, tile.rows);
      for (RowSums& column : columns_) {
        if (!query_.is_for_loss && column.wanted >= SumsWanted::gradient)
          column.add_local_rows(tile, kernels_);
      }
    }
  }

  void prepare_link(RowSums& column, const Responses& responses, int64_t first, int64_t rows) {
    const RowQuery::Column& asked = column.asked;
    const std::span eta(column.eta.data(), rows);
    if (asked.wanted == SumsWanted::max_predictor_change) {
      for (int64_t i = 0; !asked.folds.is_all() && i < rows; ++i) {
        if (!column.takes(responses, first + i)) eta[i] = -asked.intercept;
      }
      column.max_predictor_change = std::max(
          column.max_predictor_change, kernels_.largest_size(eta.data(), rows, asked.intercept));
      return;
    }
    if (asked.rule.is_pair || asked.wanted == SumsWanted::product) return;
    if (asked.takers > 0) column.code_targets(responses, first, rows);
    if (responses.offsets.size() > 0) {
      const double* offsets = &responses.offsets.as<double>()[first];
      for (int64_t i = 0; i < rows; ++i) eta[i] += offsets[i];
    }
    if (query_.softmax_groups.empty()) return;
    for (double& value : eta) value += asked.intercept;
  }

  // The link for the rows of the column's folds. The others, whose loss may overflow, get zeros.
  LinkSums link_taken_rows(const RowSums& column, const LinkRows& all, const Responses& responses,
                           int64_t first) {
    double* const y = taken_.data();
    double* const weights = y + max_tile_rows;
    LinkRows taken{0,
                   y,
                   all.weights == nullptr ? nullptr : weights,
                   all.intercept,
                   y + 2 * max_tile_rows,
                   y + 3 * max_tile_rows};
    for (int64_t i = 0; i < all.rows; ++i) {
      if (!column.takes(responses, first + i)) continue;
      y[taken.rows] = all.y[i];
      if (all.weights != nullptr) weights[taken.rows] = all.weights[i];
      taken.eta[taken.rows++] = all.eta[i];
    }
    const LinkSums sums = kernels_.link(column.asked.rule, taken);
    for (int64_t i = 0, next = 0; i < padded(all.rows); ++i) {
      const bool is_taken = i < all.rows && column.takes(responses, first + i);
      all.eta[i] = is_taken ? taken.eta[next] : 0;
      all.curvature[i] = is_taken ? taken.curvature[next++] : 0;
    }
    return sums;
  }

  // The weights of the tile's rows for one column, or null if they are all 1.
  const double* weights_for(const RowQuery::Column& asked, bool is_weighted, int64_t first,
                            int64_t rows) {
    if (asked.replicate < 0) return is_weighted ? row_weights_.data() : nullptr;
    replicate_weights_.value().fill(asked.replicate, first,
                                    {column_weights_.data(), static_cast<size_t>(rows)});
    for (int64_t i = 0; i < rows && is_weighted; ++i) column_weights_[i] *= row_weights_[i];
    return column_weights_.data();
  }

  [[nodiscard]] std::optional<double> shared_loss_for(const RowQuery::Column& asked,
                                                      const RowSums& coder, int64_t rows) const {
    if (asked.replicate < 0 || !coder.shared_loss) return coder.shared_loss;
    const auto losses = coder.shared_losses.all().first(rows);
    return std::transform_reduce(losses.begin(), losses.end(), column_weights_.data(), 0.0);
  }

  // Turns the predictors of all columns into slopes.
  void apply_links(const Responses& responses, int64_t first, int64_t rows) {
    for (RowSums& column : columns_) prepare_link(column, responses, first, rows);
    for (const SoftmaxGroup& group : query_.softmax_groups) {
      kernels_.softmax(group, rows, &coded_[group.first], &etas_[group.first]);
    }
    const bool is_weighted = responses.weights.size() > 0;
    if (is_weighted) std::copy_n(&responses.weights.as<double>()[first], rows, row_weights_.data());
    const RowSums* base = columns_.data();  // Of the next product.
    for (RowSums& column : columns_) {
      const RowQuery::Column& asked = column.asked;
      if (asked.wanted == SumsWanted::product) {
        column.weigh_predictors(*base, rows);
        continue;
      }
      base = &column;
      if (asked.wanted == SumsWanted::max_predictor_change) continue;
      const RowSums& coder = columns_[asked.coded_by];
      const LinkRows all{rows,
                         coder.coded.data(),
                         weights_for(asked, is_weighted, first, rows),
                         query_.softmax_groups.empty() ? asked.intercept : 0,
                         column.eta.data(),
                         column.curvature.data(),
                         shared_loss_for(asked, coder, rows)};
      const LinkSums sums = asked.folds.is_all() ? kernels_.link(asked.rule, all)
                                                 : link_taken_rows(column, all, responses, first);
      column.scalars.loss += sums.loss;
      column.scalars.slope += sums.slope;
      column.scalars.curvature += sums.curvature;
      column.of_block.slope += sums.slope;
      column.of_block.curvature += sums.curvature;
    }
  }

  const RowQuery& query_;
  const LocalBasis* local_;
  const Kernels& kernels_;
  int64_t rows_ = 0;
  double weight_ = 0;
  std::vector<data::FoldSize> folds_ = std::vector<data::FoldSize>(query_.folds);
  GramScratch scratch_;
  std::vector<RowSums> columns_;
  std::vector<double*> etas_;
  // The pairs that `predict` takes: those of the columns that have no support.
  std::vector<const double*> dense_coefficients_;
  std::vector<double*> dense_etas_;
  std::vector<const double*> coded_;
  // The pairs that `accumulate` takes: slopes and gradients, curvatures and first rows.
  std::vector<const double*> factors_;
  std::vector<double*> sums_;
  std::optional<WaitingRows> waiting_;  // With many columns or wide sums, it takes those pairs.
  Aligned<double> row_weights_{max_tile_rows};
  std::optional<ReplicateWeights> replicate_weights_;  // Of the current block.
  Aligned<double> column_weights_{max_tile_rows};
  Aligned<double> taken_{4 * max_tile_rows};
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
