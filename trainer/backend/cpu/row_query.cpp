#include "trainer/backend/cpu/row_query.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace glmfeed::trainer::cpu {
namespace {

constexpr int64_t max_packed_features = 4096;

std::optional<LevelPlan> plan_levels(const Query& query) {
  if (!query.design.has_levels() || query.design.layout == data::Layout::dense ||
      query.has_working_sets())
    return std::nullopt;
  // Fits of absorbed effects ask by level, so a pass that only scores them must sum that way too.
  if (query.is_of_search && query.design.absorbs()) return LevelPlan(query);
  // The features of a product are sparse, and by level they would be dense.
  if (query.design.has(design::TermKind::product) && !query.wants(SumsWanted::levels) &&
      !query.wants(SumsWanted::level_pairs))
    return std::nullopt;
  return LevelPlan(query);
}

// A padded copy of the values for the query's own features.
Aligned<double> of_own_features(std::span<const double> values,
                                const std::optional<LevelPlan>& levels) {
  Aligned<double> own(padded(levels ? std::ssize(levels->number_features) : std::ssize(values)));
  if (!levels) {
    std::ranges::copy(values, own.data());
  } else {
    std::ranges::transform(levels->number_features, own.data(),
                           [&](int32_t j) { return values[j]; });
  }
  return own;
}

void find_support(RowQuery::Column& column, std::span<const double> centre) {
  constexpr int64_t least_features = 1024;
  constexpr int64_t cost_of_picking = 8;  // In features that are read in vectors.
  const std::span<const double> all = column.coefficients.all().first(centre.size());
  const int64_t features = std::ssize(all);
  if (features < least_features ||
      cost_of_picking * (features - std::ranges::count(all, 0.0)) > features) {
    return;
  }
  PickedFeatures& support = column.support.emplace();
  for (int32_t j = 0; j < features; ++j) {
    if (all[j] == 0) continue;
    support.add(j, centre[j]);
    column.support_coefficients.push_back(all[j]);
  }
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
      sparse_centre(query.centre),
      folds(query.folds.tells_apart() ? query.folds.assignment->count : 0) {
  std::map<std::tuple<int64_t, double, double>, size_t> coders;
  for (const QueryColumn& column : query.columns) {
    const auto own = std::span(column.coefficients).subspan(1);
    Column& made =
        columns.emplace_back(Column{column.wanted, column.target, column.coding, query.rule(column),
                                    column.coefficients[0], of_own_features(own, levels)});
    made.replicate = column.replicate;
    made.is_flat = std::ranges::all_of(own, [](double value) { return value == 0; });
    made.sums_features =
        column.wanted != SumsWanted::max_predictor_change && !is_for_loss && !column.is_for_loss;
    if (column.replicate >= 0) bootstrap_seed = query.bootstrap_seed;
    if (levels) made.by_slot = levels->by_slot(own);
    if (!levels && design.layout == data::Layout::dense && !made.is_flat)
      find_support(made, query.centre);
    if (!column.working_set.is_empty()) made.working_set.emplace(query, column.working_set);
    if (folds > 0) made.folds = query.folds.choice(columns.size() - 1);
    made.at_centre = std::transform_reduce(centre.data(), centre.data() + features,
                                           made.coefficients.data(), 0.0);
    most_wanted = std::max(most_wanted, column.wanted);
    if (column.wanted == SumsWanted::max_predictor_change || column.is_pair ||
        column.wanted == SumsWanted::product) {
      continue;
    }
    const std::tuple targets{column.target, column.coding.low, column.coding.high};
    made.coded_by = coders.try_emplace(targets, columns.size() - 1).first->second;
    ++columns[made.coded_by].takers;
  }
  choose_products(query);
}

void RowQuery::choose_products(const Query& query) {
  const bool is_packed = features <= max_packed_features;
  has_many_columns = is_packed && (query.is_of_search || std::ssize(columns) >= many_vectors);
  has_wide_sums =
      !is_packed && !levels && (query.is_of_search || (columns.size() > 4 && !is_for_loss));
  has_longest_tiles = query.is_of_search || has_gram(most_wanted);
  may_round = !has_many_columns && !has_wide_sums;
  for (size_t c = 0; c < columns.size(); ++c) {
    const bool has_no_products = columns[c].is_flat && !columns[c].sums_features;
    may_round = may_round && (query.columns[c].is_early || has_no_products);
  }
  if (!may_round) return;
  for (Column& column : columns) {
    column.rounded_coefficients = Aligned<float>(padded(features));
    std::ranges::copy(column.coefficients.all(), column.rounded_coefficients.data());
  }
}

}  // namespace glmfeed::trainer::cpu
