#include "trainer/solve/redundant_levels.hpp"

#include <cmath>
#include <numeric>
#include <queue>
#include <unordered_map>
#include <utility>

namespace glmfeed::trainer {
namespace {

// Columns and their factors, whose sum is 0 in every row. Columns are numbered so that those which
// are to be left out come last.
using Relation = std::vector<std::pair<int64_t, double>>;

// Gaussian elimination that leaves each independent relation with a last column of its own.
class RelationBasis {
 public:
  explicit RelationBasis(int64_t columns) : work_(columns) {}

  // Returns the column that this relation makes redundant, if the earlier ones do not imply it.
  std::optional<int64_t> add(Relation relation) {
    if (relation.empty()) return std::nullopt;
    std::iter_swap(relation.begin(), std::ranges::max_element(relation));
    if (by_last_.contains(relation[0].first)) relation = reduced(relation);
    if (relation.empty()) return std::nullopt;
    const int64_t last = relation[0].first;
    by_last_.emplace(last, std::move(relation));
    return last;
  }

 private:
  Relation reduced(const Relation& relation) {
    std::priority_queue<int64_t> columns;
    const auto add_times = [&](double times, std::span<const Relation::value_type> terms) {
      for (const auto& [column, factor] : terms) {
        if (work_[column] == 0) columns.push(column);
        work_[column] += times * factor;
      }
    };
    add_times(1, relation);
    Relation rest;
    while (!columns.empty()) {
      const int64_t column = columns.top();
      columns.pop();
      const double factor = std::exchange(work_[column], 0);
      if (std::abs(factor) < 1e-9) continue;  // Factors are ratios of small whole numbers.
      const auto known = rest.empty() ? by_last_.find(column) : by_last_.end();
      if (known == by_last_.end()) {
        rest.emplace_back(column, factor);
      } else {
        add_times(-factor / known->second[0].second, std::span(known->second).subspan(1));
      }
    }
    return rest;
  }

  Vector work_;
  std::unordered_map<int64_t, Relation> by_last_;  // Each starts with its last column.
};

// The connected component of each major level and then each minor level, named by a member.
std::vector<int32_t> find_components(const CrossTable& table, const double* curvatures) {
  const auto majors = static_cast<int32_t>(table.starts.size() - 1);
  std::vector<int32_t> parents(majors + table.minor_levels);
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](int32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
  };
  for (int32_t level = 0; level < majors; ++level) {
    for (int64_t k = table.starts[level]; k < table.starts[level + 1]; ++k) {
      if (curvatures[k] == 0) continue;
      const int32_t other = root_of(majors + table.partners[k]);
      parents[root_of(level)] = other;
    }
  }
  for (int32_t node = 0; node < std::ssize(parents); ++node) parents[node] = root_of(node);
  return parents;
}

// A relation for each component but the largest, whose own follows from those with the intercept.
std::vector<Relation> component_relations(const LevelSumsView& sums, const CrossTable& table,
                                          const double* curvatures,
                                          const std::vector<int64_t>& columns) {
  const std::vector<int32_t> components = find_components(table, curvatures);
  std::vector<int32_t> sizes(components.size());
  for (const int32_t component : components) ++sizes[component];
  const int64_t largest = std::ranges::max_element(sizes) - sizes.begin();
  const int64_t majors = std::ssize(table.starts) - 1;
  std::vector<int32_t> places(components.size(), -1);
  std::vector<Relation> relations;
  for (int64_t node = 0; node < std::ssize(components); ++node) {
    const int32_t component = components[node];
    if (component == largest || sizes[component] == 1) continue;
    if (places[component] < 0) {
      places[component] = static_cast<int32_t>(relations.size());
      relations.emplace_back();
    }
    const int64_t level = node < majors ? sums.first_level(table.major) + node
                                        : sums.first_level(table.minor) + node - majors;
    relations[places[component]].emplace_back(columns[level], node < majors ? 1 : -1);
  }
  return relations;
}

}  // namespace

std::vector<int64_t> find_redundant_levels(const LevelSumsView& sums,
                                           const std::vector<bool>& is_free, bool has_intercept) {
  // Column 0 is the intercept, then come the free levels, and then whatever is held at 0 anyway.
  const int64_t levels = sums.levels();
  std::vector<int64_t> columns(levels);
  for (int64_t level = 0; level < levels; ++level)
    columns[level] = 1 + level + (is_free[level] ? 0 : levels);
  RelationBasis basis(2 * levels + 2);
  std::vector<int64_t> redundant;
  const auto add = [&](Relation relation) {
    const int64_t last = basis.add(std::move(relation)).value_or(0);
    if (last >= 1 && last <= levels) redundant.push_back(last - 1);
  };

  const double* curvatures = sums.values.data() + sums.layout.pairs_place();
  for (const CrossTable& table : sums.cross_tables) {
    for (Relation& relation : component_relations(sums, table, curvatures, columns))
      add(std::move(relation));
    curvatures += table.partners.size();
  }
  for (int64_t k = sums.first_category; k < sums.end_category; ++k) {
    Relation relation{{has_intercept ? 0 : 2 * levels + 1, -1}};
    for (int64_t level = sums.first_level(k); level < sums.first_level(k + 1); ++level) {
      if (sums.product(level) != 0) relation.emplace_back(columns[level], 1);
    }
    add(std::move(relation));
  }
  return redundant;
}

}  // namespace glmfeed::trainer
