#include "trainer/backend/cpu/row_links.hpp"

#include <algorithm>
#include <numeric>

namespace glmfeed::trainer::cpu {

RowLinks::RowLinks(const RowQuery& query, std::span<RowSums> columns)
    : query_(query), columns_(columns) {
  for (const RowSums& column : columns) {
    etas_.push_back(column.eta.data());
    coded_.push_back(columns[column.asked.coded_by].coded.data());
  }
}

void RowLinks::open(const data::Schema& schema, const data::Block& block) {
  if (query_.bootstrap_seed) replicate_weights_.emplace(*query_.bootstrap_seed, schema, block);
}

void RowLinks::prepare(RowSums& column, const Responses& responses, int64_t first,
                       int64_t rows) const {
  const RowQuery::Column& asked = column.asked;
  const std::span eta(column.eta.data(), rows);
  if (asked.wanted == SumsWanted::max_predictor_change) {
    for (int64_t i = 0; !asked.folds.is_all() && i < rows; ++i) {
      if (!column.takes(responses, first + i)) eta[i] = -asked.intercept;
    }
    column.max_predictor_change =
        std::max(column.max_predictor_change,
                 query_.kernels.largest_size(eta.data(), rows, asked.intercept));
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
LinkSums RowLinks::link_taken_rows(const RowSums& column, const LinkRows& all,
                                   const Responses& responses, int64_t first) {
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
  const LinkSums sums = query_.kernels.link(column.asked.rule, taken);
  for (int64_t i = 0, next = 0; i < padded(all.rows); ++i) {
    const bool is_taken = i < all.rows && column.takes(responses, first + i);
    all.eta[i] = is_taken ? taken.eta[next] : 0;
    all.curvature[i] = is_taken ? taken.curvature[next++] : 0;
  }
  return sums;
}

// The weights of the tile's rows for one column, or null if they are all 1.
const double* RowLinks::weights_for(const RowQuery::Column& asked, bool is_weighted, int64_t first,
                                    int64_t rows) {
  if (asked.replicate < 0) return is_weighted ? row_weights_.data() : nullptr;
  replicate_weights_.value().fill(asked.replicate, first,
                                  {column_weights_.data(), static_cast<size_t>(rows)});
  for (int64_t i = 0; i < rows && is_weighted; ++i) column_weights_[i] *= row_weights_[i];
  return column_weights_.data();
}

std::optional<double> RowLinks::shared_loss_for(const RowQuery::Column& asked, const RowSums& coder,
                                                int64_t rows) const {
  if (!is_plain_poisson(asked.rule)) return std::nullopt;
  if (asked.replicate < 0 || !coder.shared_loss) return coder.shared_loss;
  const auto losses = coder.shared_losses.all().first(rows);
  return std::transform_reduce(losses.begin(), losses.end(), column_weights_.data(), 0.0);
}

void RowLinks::apply(const Responses& responses, int64_t first, int64_t rows) {
  for (RowSums& column : columns_) prepare(column, responses, first, rows);
  for (const SoftmaxGroup& group : query_.softmax_groups) {
    query_.kernels.softmax(group, rows, &coded_[group.first], &etas_[group.first]);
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
    const LinkSums sums = asked.folds.is_all() ? query_.kernels.link(asked.rule, all)
                                               : link_taken_rows(column, all, responses, first);
    column.scalars.loss += sums.loss;
    column.scalars.slope += sums.slope;
    column.scalars.curvature += sums.curvature;
    column.of_block.slope += sums.slope;
    column.of_block.curvature += sums.curvature;
  }
}

}  // namespace glmfeed::trainer::cpu
