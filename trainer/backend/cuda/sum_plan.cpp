#include "trainer/backend/cuda/sum_plan.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.hpp"

namespace glmfeed::trainer::cuda {
namespace {

bool has_gradient(SumsWanted wanted) { return wanted >= SumsWanted::gradient; }
bool is_diagonal(SumsWanted wanted) { return wanted == SumsWanted::diagonal; }

}  // namespace

void SumPlan::Triangle::add(Sums& sums, int64_t a, int64_t b, double value) const {
  if (a < b) std::swap(a, b);
  if (set == nullptr) {
    sums.columns[column].curvature[a * side + b] += value;
  } else if (a >= set->known) {
    sums.columns[column].working_rows[set->place(a) + b] += value;
  }
}

SumPlan::SumPlan(const Query& query, const FeatureLayout& layout, bool has_weak_float64)
    : first_slope(layout.dense()),
      weight_place(first_slope + 2 * static_cast<int32_t>(query.columns.size())),
      fold_count(query.folds.tells_apart() ? query.folds.assignment->count : 0),
      width(weight_place + 1 + fold_count),
      query_(query),
      layout_(layout),
      // Beside slots few columns are dense, and a launch is saved.
      has_rough_squares_(has_weak_float64 && layout.slots() == 0) {
  plan_links();
  plan_scalars();
  if (!query.is_for_loss) plan_gradients();
  plan_diagonals();
  if (layout.expansion.history.is_traced) plan_traced_history();
  plan_whole_hessians();
  plan_levels();
  for (size_t c = 0; c < links.size(); ++c) {
    if (query.columns[c].working_set.count() == 0) continue;
    const Triangle triangle = triangle_of_set(c);
    plan_dense_part(triangle);
    plan_slot_part(triangle);
  }
  plan_member_pairs();
}

std::vector<size_t> SumPlan::columns_that(bool (*want)(SumsWanted)) const {
  std::vector<size_t> columns;
  for (size_t c = 0; c < links.size(); ++c) {
    if (want(links[c].wanted)) columns.push_back(c);
  }
  return columns;
}

void SumPlan::plan_links() {
  std::optional<size_t> curved;  // The column whose Hessian the next products take.
  for (const QueryColumn& column : query_.columns) {
    LinkColumn& link = links.emplace_back(link_column(query_, links.size()));
    if (column.wanted >= SumsWanted::diagonal || !column.working_set.is_empty())
      link.curvature_place = width++;
    if (column.wanted == SumsWanted::product && curved) {
      int32_t& place = links[*curved].curvature_place;
      if (place < 0) place = width++;
      link.multiplier_place = place;
    } else if (column.wanted != SumsWanted::max_predictor_change) {
      curved = links.size() - 1;
    }
  }
}

void SumPlan::plan_scalars() {
  const auto count = static_cast<int32_t>(links.size());
  std::vector<Factor> losses;  // And then the weight.
  for (int32_t c = 0; c <= count; ++c) losses.push_back({first_slope + count + c});
  squares.add({std::move(losses), {{}}, [count](int64_t c, int64_t, auto sums, Sums& out) {
                 (c == count ? out.weight : out.columns[c].loss) += sums[0];
               }});
  std::vector<Factor> folds;
  for (int32_t fold = 0; fold < fold_count; ++fold) folds.push_back({weight_place + 1 + fold});
  squares.add(
      {std::move(folds), {{}, {weight_place}}, [](int64_t fold, int64_t, auto sums, Sums& out) {
         out.folds[fold].rows += static_cast<int64_t>(sums[0]);
         out.folds[fold].weight += sums[1];
       }});
}

void SumPlan::plan_gradients() {
  const std::vector<size_t> columns = columns_that(has_gradient);
  Product product{.take = [this, columns](int64_t i, int64_t j, auto sums, Sums& out) {
    std::vector<double>& gradient = out.columns[columns[i]].gradient;
    for (const double sum : sums) gradient[layout_.dense_positions[j++]] += sum;
  }};
  for (int32_t j = 0; j < layout_.dense(); ++j) product.right.push_back({j});
  for (const size_t c : columns) {
    const Factor slope = product.left.emplace_back(Factor{first_slope + static_cast<int32_t>(c)});
    add_keyed(of_slots, {slope}, layout_.slots(), [this, c](auto sums, Sums& out) {
      for (size_t slot = 0; const int32_t a : layout_.slot_positions) {
        if (a >= 0) out.columns[c].gradient[a] += sums[slot];
        ++slot;
      }
    });
  }
  squares.add(std::move(product));
}

void SumPlan::plan_diagonals() {
  const std::vector<size_t> columns = columns_that(is_diagonal);
  if (columns.empty()) return;
  const CurvatureLayout blocks(SumsWanted::diagonal, query_.features(), query_.design);
  std::vector<Factor> entries;
  std::vector<int64_t> places;
  for (int32_t j = 0; const int32_t a : layout_.dense_positions) {
    entries.push_back({j});
    places.push_back(blocks.intercept_place(a));
    for (int64_t b = blocks.first(a); b <= a; ++b) {  // All of a block is dense.
      entries.push_back({j, static_cast<int32_t>(j - (a - b))});
      places.push_back(blocks.place(a) + b);
    }
    ++j;
  }
  plan_entries(columns, std::move(entries), std::move(places));
  for (const size_t c : columns) {
    for (const bool is_square : {false, true}) {
      const auto take = [this, c, blocks, is_square](auto sums, Sums& out) {
        for (int32_t slot = 0; slot < layout_.slots(); ++slot) {
          const int32_t a = layout_.slot_positions[slot];
          if (a < 0) continue;
          out.columns[c].curvature[is_square ? blocks.place(a) + a : blocks.intercept_place(a)] +=
              sums[slot];
        }
      };
      add_keyed(of_slots, {{links[c].curvature_place}, is_square}, layout_.slots(), take);
    }
  }
}

void SumPlan::plan_traced_history() {
  const int32_t functions = layout_.expansion.history.functions;
  source_squares.copies = layout_.expansion.history.sources;
  const std::vector<size_t> sloped = columns_that(has_gradient);
  const std::vector<size_t> curved = columns_that(is_diagonal);
  Product gradients{.take = [sloped](int64_t feature, int64_t j, auto sums, Sums& out) {
    for (const double sum : sums) out.columns[sloped[j++]].gradient[1 + feature] += sum;
  }};
  Product blocks;  // With the intercept's entries, whose second factor is 0.
  for (int32_t k = 1; k <= functions; ++k) {
    gradients.left.push_back({k});
    for (int32_t l = 0; l <= k; ++l) blocks.left.push_back({k, l});
  }
  for (const size_t c : sloped) gradients.right.push_back({first_slope + static_cast<int32_t>(c)});
  for (const size_t c : curved) blocks.right.push_back({links[c].curvature_place});
  blocks.take = [=, entries = blocks.left,
                 layout = CurvatureLayout(SumsWanted::diagonal, query_.features(), query_.design)](
                    int64_t i, int64_t j, auto sums, Sums& out) {
    const int64_t before = i / std::ssize(entries) * functions;
    const auto [k, l] = entries[i % entries.size()];
    const int64_t place =
        l == 0 ? layout.intercept_place(before + k) : layout.place(before + k) + before + l;
    for (const double sum : sums) out.columns[curved[j++]].curvature[place] += sum;
  };
  if (!query_.is_for_loss) source_squares.add(std::move(gradients));
  source_squares.add(std::move(blocks));
}

void SumPlan::plan_whole_hessians() {
  const std::vector<size_t> columns = columns_that(has_hessian);
  if (columns.empty()) return;
  Triangle triangle{.side = query_.features() + 1};
  for (int32_t j = 0; const int32_t a : layout_.dense_positions) triangle.dense.push_back({j++, a});
  for (int32_t slot = 0; slot < layout_.slots(); ++slot) {
    if (const int32_t a = layout_.slot_positions[slot]; a >= 0) triangle.slots.push_back({slot, a});
  }
  plan_dense_triangles(columns, triangle);
  for (const size_t c : columns) {
    triangle.column = c;
    plan_slot_part(triangle);
  }
}

// The slots and the dense columns are then those of the TableLayout.
void SumPlan::plan_levels() {
  const std::vector<size_t> columns = columns_that(is_by_level);
  if (columns.empty()) return;
  const int64_t dense = layout_.dense();
  const int64_t slots = layout_.slots();
  Triangle triangle{.side = dense};
  for (int32_t j = 0; j < dense; ++j) triangle.dense.push_back({j, j});
  plan_dense_triangles(columns, triangle);
  // Takes `count` sums to every `stride`-th place from `first`.
  const auto spread = [](size_t c, int64_t first, int64_t stride, int64_t count) {
    return [=](std::span<const double> sums, Sums& out) {
      for (int64_t i = 0; i < count; ++i) out.columns[c].curvature[first + i * stride] += sums[i];
    };
  };
  for (const size_t c : columns) {
    const int32_t curvature = links[c].curvature_place;
    for (int32_t j = 0; j < dense; ++j)
      add_keyed(of_slots, {{curvature, j}}, slots, spread(c, dense * dense + j, dense, slots));
    if (links[c].wanted != SumsWanted::level_pairs || !query_.cross_tables) continue;
    level_pairs = count_pairs(*query_.cross_tables);
    add_keyed(of_level_pairs, {{curvature}}, level_pairs,
              spread(c, dense * (dense + slots), 1, level_pairs));
  }
}

SumPlan::Triangle SumPlan::triangle_of_set(size_t c) const {
  const WorkingSetRequest& set = query_.columns[c].working_set;
  Triangle triangle{.column = c, .set = &set, .is_rough = set.is_rough};
  std::vector<Member> by_position;
  for (int32_t row = 0; const int32_t a : set.positions) by_position.push_back({a, row++});
  std::ranges::sort(by_position, {}, &Member::index);
  const std::vector<int32_t>& dense = layout_.dense_positions;
  for (auto slot = layout_.slot_positions.begin(); const auto [a, row] : by_position) {
    if (const auto found = std::ranges::lower_bound(dense, a);
        found != dense.end() && *found == a) {
      triangle.dense.push_back({static_cast<int32_t>(found - dense.begin()), row});
    } else {
      slot = std::find(slot, layout_.slot_positions.end(), a);
      triangle.slots.push_back({static_cast<int32_t>(slot - layout_.slot_positions.begin()), row});
    }
  }
  std::ranges::sort(triangle.dense, {}, &Member::row);
  return triangle;
}

// Many small triangles would each fill little of a square. Their entries then go in one product
// with all their curvatures.
void SumPlan::plan_dense_triangles(const std::vector<size_t>& columns, const Triangle& pattern) {
  constexpr int64_t least_side = square_side / 4;
  const int64_t side = std::ssize(pattern.dense);
  const int64_t count = std::ssize(columns);
  const int64_t padded = side <= least_side ? least_side : square_side;
  if (side > square_side ||
      side * (side + 1) / 2 * std::max(count, least_side) > padded * padded * count) {
    Triangle triangle = pattern;
    for (const size_t c : columns) {
      triangle.column = c;
      triangle.is_rough = links[c].wanted == SumsWanted::rough_hessian;
      plan_dense_part(triangle);
    }
    return;
  }
  std::vector<Factor> entries;
  std::vector<int64_t> places;
  for (int64_t i = 0; i < side; ++i) {
    for (const Member& other : std::span(pattern.dense).first(i + 1)) {
      entries.push_back({pattern.dense[i].index, other.index});
      places.push_back(pattern.dense[i].row * pattern.side + other.row);
    }
  }
  plan_entries(columns, std::move(entries), std::move(places));
}

// Each entry, times a column's curvature, goes to its place in that column's sums.
void SumPlan::plan_entries(const std::vector<size_t>& columns, std::vector<Factor> entries,
                           std::vector<int64_t> places) {
  Product product{std::move(entries), {}};
  for (const size_t c : columns) product.right.push_back({links[c].curvature_place});
  product.take = [columns, places = std::move(places)](int64_t i, int64_t j, auto sums, Sums& out) {
    for (const double sum : sums) out.columns[columns[j++]].curvature[places[i]] += sum;
  };
  squares.add(std::move(product));
}

void SumPlan::plan_dense_part(const Triangle& triangle) {
  LinkColumn& link = links[triangle.column];
  const bool is_rough = triangle.is_rough && has_rough_squares_;
  // With a root on each side, the errors are small beside the diagonal's entries.
  if (is_rough && link.root_place < 0) link.root_place = width++;
  Product product{.is_rough = is_rough, .skipped_rows = 0};
  for (const auto [j, row] : triangle.dense) {
    product.right.push_back({j, is_rough ? link.root_place : 0});
    if (triangle.set != nullptr && row < triangle.set->known) {
      ++product.skipped_rows;
    } else {
      product.left.push_back({j, is_rough ? link.root_place : link.curvature_place});
    }
  }
  product.take = [own =
                      Triangle{triangle.column, triangle.set, triangle.side, false, triangle.dense},
                  skipped = product.skipped_rows](int64_t i, int64_t j, auto sums, Sums& out) {
    for (auto sum = sums.begin(); sum != sums.end() && j <= skipped + i; ++sum, ++j)
      own.add(out, own.dense[skipped + i].row, own.dense[j].row, *sum);
  };
  squares.add(std::move(product));
}

void SumPlan::plan_slot_part(const Triangle& triangle) {
  if (triangle.slots.empty()) return;
  const auto own = slot_triangles_.emplace_back(std::make_shared<Triangle>(triangle));
  const int32_t curvature = links[triangle.column].curvature_place;
  for (const Member dense : triangle.dense) {
    add_keyed(of_slots, {{curvature, dense.index}}, layout_.slots(), [=](auto sums, Sums& out) {
      for (const auto [slot, row] : own->slots) own->add(out, row, dense.row, sums[slot]);
    });
  }
  add_keyed(of_slots, {{curvature}, true}, layout_.slots(), [own](auto sums, Sums& out) {
    for (const auto [slot, row] : own->slots) own->add(out, row, row, sums[slot]);
  });
}

void SumPlan::plan_member_pairs() {
  const bool has_pairs =
      layout_.expansion.layout == data::Layout::csr || layout_.expansion.row_entries > 1;
  if (slot_triangles_.empty() || !has_pairs) return;
  member_of.assign(layout_.slots() + 1, -1);
  for (const auto& triangle : slot_triangles_) {
    for (const Member& member : triangle->slots) member_of[member.index] = 0;
  }
  for (int32_t& member : member_of) member = member == 0 ? members++ : -1;
  if (members > max_members) {
    throw run_error("the working sets have {} levels in all, and a GPU takes {}", members,
                    max_members);
  }
  for (const auto& own : slot_triangles_) {
    const int64_t count = std::ssize(own->slots);
    if (count < 2) continue;
    std::vector<int32_t>& numbers = member_numbers.emplace_back(count < members ? members : 0, -1);
    for (int32_t i = 0; i < count && !numbers.empty(); ++i)
      numbers[member_of[own->slots[i].index]] = i;
    add_keyed(of_member_pairs, {{links[own->column].curvature_place}}, count * (count - 1) / 2,
              [own](auto sums, Sums& out) {
                auto sum = sums.begin();
                for (size_t i = 0; i < own->slots.size(); ++i) {
                  for (size_t k = 0; k < i; ++k)
                    own->add(out, own->slots[i].row, own->slots[k].row, *sum++);
                }
              });
  }
}

void SumPlan::add_keyed(SectionKind kind, KeyedSum sum, int64_t count, TakeAll take) {
  if (count == 0) return;
  sum.place = std::exchange(keyed_sums, keyed_sums + count);
  keyed.at(kind).push_back(sum);
  keyed_takers_.emplace_back(sum.place, std::move(take));
}

void SumPlan::unpack(std::span<const double> sums, Sums& out) const {
  squares.unpack(sums, out);
  source_squares.unpack(sums = sums.subspan(squares.total_sums()), out);
  for (const auto& [place, take] : keyed_takers_)
    take(sums.subspan(source_squares.total_sums() + place), out);
}

}  // namespace glmfeed::trainer::cuda
