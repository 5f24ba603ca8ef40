#include "trainer/backend/cpu/row_query.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace glmfeed::trainer::cpu {
namespace {

constexpr int64_t max_packed_features = 4096;

Aligned<double> padded_copy(std::span<const double> values) {
  Aligned<double> copy(padded(std::ssize(values)));
  std::ranges::copy(values, copy.data());
  return copy;
}

std::optional<LevelPlan> plan_levels(const Query& query) {
  if (!query.design.has(design::TermKind::category) || query.design.layout == data::Layout::dense)
    return std::nullopt;
  return LevelPlan(query.design, query.centre);
}

Aligned<double> of_own_features(std::span<const double> values,
                                const std::optional<LevelPlan>& levels) {
  return levels ? padded_copy(levels->of_numbers(values)) : padded_copy(values);
}

}  // namespace

RowQuery::RowQuery(const Query& query, const Kernels& chosen)
    : kernels(chosen),
      levels(plan_levels(query)),
      design(levels ? design::Design() : query.design),
      softmax_groups(query.softmax_groups),
      is_for_loss(query.is_for_loss),
      features(levels ? std::ssize(levels->number_features) : query.features()),
      centre(of_own_features(query.centre, levels)),
      sparse_centre(query.centre) {
  std::map<std::tuple<int64_t, double, double>, size_t> coders;
  for (const QueryColumn& column : query.columns) {
    const auto own = std::span(column.coefficients).subspan(1);
    columns.push_back({column.wanted, column.target, column.coding, query.rule(column),
                       column.coefficients[0], of_own_features(own, levels)});
    if (levels) columns.back().levels.emplace(*levels, own);
    coefficients.push_back(columns.back().coefficients.data());
    columns.back().at_centre =
        std::transform_reduce(centre.data(), centre.data() + features, coefficients.back(), 0.0);
    most_terms = std::max(most_terms, column.wanted);
    if (column.wanted == SumsWanted::max_predictor_change || column.is_pair) continue;
    columns.back().coded_by =
        coders
            .try_emplace({column.target, column.coding.low, column.coding.high}, columns.size() - 1)
            .first->second;
    ++columns[columns.back().coded_by].takers;
  }
  has_many_columns = std::ssize(columns) >= many_vectors && features <= max_packed_features;
}

int64_t RowQuery::accumulator_bytes() const {
  const int64_t all = features + (levels ? levels->slots() : 0);
  int64_t values = 0;
  for (const Column& column : columns) {
    values += 3 * max_tile_rows + (column.wanted == SumsWanted::diagonal ? 6 : 1) * all;
    if (has_hessian(column.wanted)) values += gram_side(all) * gram_side(all);
  }
  return values * data::size_of(data::DType::float64);
}

std::unique_ptr<PreparedQuery> prepare_for_rows(const Query& query, const Kernels& kernels) {
  return std::make_unique<RowQuery>(query, kernels);
}

}  // namespace glmfeed::trainer::cpu
