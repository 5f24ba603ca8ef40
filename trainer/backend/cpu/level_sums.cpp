#include "trainer/backend/cpu/level_sums.hpp"

#include "base/serializer.hpp"
#include "design/row_expansion.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// A slot's sums are added two at a time, which every instruction set can.
constexpr int64_t slot_step = 2;

int64_t slot_width(const LevelPlan& plan, SumsWanted wanted) {
  if (wanted < SumsWanted::diagonal) return 1;
  return wanted == SumsWanted::diagonal ? 2 : padded(1 + plan.dense_columns(), slot_step);
}

int64_t pair_count(const LevelPlan& plan, SumsWanted wanted) {
  if (has_hessian(wanted)) return plan.slots() * plan.first_slots[plan.categories() - 1];
  return wanted == SumsWanted::level_pairs && plan.cross_tables ? count_pairs(*plan.cross_tables)
                                                                : 0;
}

void add_steps(const double* __restrict from, int64_t count, double* __restrict to) {
  for (int64_t j = 0; j < count; j += slot_step) {
    for (int64_t i = 0; i < slot_step; ++i) to[j + i] += from[j + i];
  }
}

// Up to this many slots stay in the cache, and a fixed count of categories unrolls their loop.
constexpr int64_t max_near_slots = 4096;
constexpr int64_t most_unrolled = 6;

template <int64_t categories>
void gather_near(const double* __restrict by_slot, const int32_t* __restrict slots, int64_t stride,
                 int64_t rows, double* __restrict eta) {
  for (int64_t i = 0; i < rows; ++i, slots += stride) {
    double sum = by_slot[slots[0]];
#pragma GCC unroll 8
    for (int64_t k = 1; k < categories; ++k) sum += by_slot[slots[k]];
    eta[i] += sum;
  }
}

template <int64_t categories>
void scatter_near(const double* __restrict slopes, const int32_t* __restrict slots, int64_t stride,
                  int64_t rows, double* __restrict sums) {
  for (int64_t i = 0; i < rows; ++i, slots += stride) {
#pragma GCC unroll 8
    for (int64_t k = 0; k < categories; ++k) sums[slots[k]] += slopes[i];
  }
}

using NearLoop = void (*)(const double*, const int32_t*, int64_t, int64_t, double*);
using NearLoops = std::array<NearLoop, most_unrolled>;
constexpr NearLoops near_gathers{gather_near<1>, gather_near<2>, gather_near<3>,
                                 gather_near<4>, gather_near<5>, gather_near<6>};
constexpr NearLoops near_scatters{scatter_near<1>, scatter_near<2>, scatter_near<3>,
                                  scatter_near<4>, scatter_near<5>, scatter_near<6>};

void run_near(const NearLoops& loops, const double* from, const int32_t* slots, int64_t categories,
              int64_t rows, double* to) {
  for (int64_t k = 0; k < categories; k += most_unrolled)
    loops.at(std::min(most_unrolled, categories - k) - 1)(from, slots + k, categories, rows, to);
}

// Adds each row's first `width` factors to the sums of its slots.
template <int64_t width>
void scatter(const int32_t* __restrict slots, int64_t rows, int64_t categories,
             std::array<const double*, 2> factors, double* __restrict sums) {
  for (int64_t i = 0; i < rows; ++i, slots += categories) {
    const std::array own{factors[0][i], factors[width - 1][i]};
    for (int64_t k = 0; k < categories; ++k) {
      __builtin_prefetch(&sums[slots[rows_ahead * categories + k] * width], 1);
      for (int64_t j = 0; j < width; ++j) sums[slots[k] * width + j] += own[j];
    }
  }
}

}  // namespace

LevelPlan::LevelPlan(const Query& query)
    : TableLayout(query.design), cross_tables(query.cross_tables) {
  for (int64_t row = 0; row < max_tile_rows; ++row) {
    tile_first_slots.insert(tile_first_slots.end(), first_slots.begin(), first_slots.end() - 1);
    tile_end_slots.insert(tile_end_slots.end(), first_slots.begin() + 1, first_slots.end());
  }
  if (!query.design.has(design::TermKind::product)) return;
  std::ranges::copy_if(
      query.design.terms(), std::back_inserter(dense_terms),
      [](const design::Term& term) { return term.kind != design::TermKind::category; });
}

data::Tensor LevelPlan::numbers_of(const data::Tensor& x) const {
  if (!dense_terms.empty()) return design::expand_dense(dense_terms, x, nullptr);
  return data::Tensor::dense(data::DType::float64, x.rows, x.columns, x.float64_values());
}

void LevelPlan::find_slots(const data::Tensor& codes, int64_t first_row, int64_t rows,
                           int32_t* out) const {
  const int64_t count = codes.columns;
  const int32_t* given = codes.values.as<int32_t>().data() + first_row * count;
  const int32_t* __restrict first = tile_first_slots.data();
  const int32_t* __restrict end = tile_end_slots.data();
  int32_t* __restrict slots = out;
  uint32_t is_bad = 0;
  for (int64_t at = 0; at < rows * count; ++at) {
    const auto code = static_cast<uint32_t>(given[at]);
    is_bad |= code >= static_cast<uint32_t>(end[at] - first[at]) ? 1 : 0;
    slots[at] = static_cast<int32_t>(code + first[at]);
  }
  if (is_bad != 0) design::RowInputs::refuse_code();
}

std::vector<double> LevelPlan::by_slot(std::span<const double> coefficients) const {
  std::vector<double> own(slots());
  std::ranges::transform(slot_features, own.begin(),
                         [&](int32_t j) { return j < 0 ? 0 : coefficients[j]; });
  return own;
}

void LevelPlan::predict(const double* by_slot, const int32_t* slots, int64_t rows,
                        double* eta) const {
  const int64_t count = categories();
  if (this->slots() <= max_near_slots)
    return run_near(near_gathers, by_slot, slots, count, rows, eta);
  for (int64_t i = 0; i < rows; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < count; ++k, ++slots) {
      __builtin_prefetch(&by_slot[slots[rows_ahead * count]]);
      sum += by_slot[*slots];
    }
    eta[i] += sum;
  }
}

LevelSums::LevelSums(const LevelPlan& plan, SumsWanted wanted)
    : plan_(plan),
      wanted_(wanted),
      width_(slot_width(plan, wanted)),
      by_slot_(plan.slots() * width_),
      pairs_(pair_count(plan, wanted)),
      row_(width_) {}

int64_t LevelSums::size(const LevelPlan& plan, SumsWanted wanted) {
  return plan.slots() * slot_width(plan, wanted) + pair_count(plan, wanted);
}

void LevelSums::add(const Tile& numbers, const int32_t* slots, const double* slopes,
                    const double* curvatures) {
  if (width_ > 2) {
    add_to_slots(numbers, slots, slopes, curvatures);
  } else if (width_ == 1 && plan_.slots() <= max_near_slots) {
    run_near(near_scatters, slopes, slots, categories_, numbers.rows, by_slot_.data());
  } else {
    (width_ == 1 ? scatter<1> : scatter<2>)(slots, numbers.rows, categories_, {slopes, curvatures},
                                            by_slot_.data());
  }
  if (pairs_.all().empty()) return;
  has_hessian(wanted_) ? add_to_square(numbers.rows, slots, curvatures)
                       : add_to_cross_tables(numbers.rows, slots, curvatures);
}

void LevelSums::add_to_slots(const Tile& numbers, const int32_t* slots, const double* slopes,
                             const double* curvatures) {
  double* const row = row_.data();
  for (int64_t i = 0; i < numbers.rows; ++i, slots += categories_) {
    const double curvature = curvatures[i];
    const double* values = static_cast<const double*>(numbers.values) + i * numbers.columns;
    row[0] = slopes[i];
    row[1] = curvature;
    for (int64_t j = 0; j < numbers.columns; ++j)
      row[2 + j] = curvature * (values[j] - numbers.centre[j]);
    for (int64_t k = 0; k < categories_; ++k) add_steps(row, width_, &by_slot_[slots[k] * width_]);
  }
}

void LevelSums::add_to_square(int64_t rows, const int32_t* slots, const double* curvatures) {
  const int64_t pair_width = plan_.first_slots[categories_ - 1];
  for (int64_t i = 0; i < rows; ++i, slots += categories_) {
    const double curvature = curvatures[i];
    for (int64_t k = 1; k < categories_; ++k) {
      double* const pairs = pairs_.data() + slots[k] * pair_width;
      for (int64_t l = 0; l < k; ++l) pairs[slots[l]] += curvature;
    }
  }
}

void LevelSums::add_to_cross_tables(int64_t rows, const int32_t* slots, const double* curvatures) {
  double* sums = pairs_.data();
  for (const CrossTable& table : *plan_.cross_tables) {
    const int32_t first_major = plan_.first_slots[table.major];
    const int32_t first_minor = plan_.first_slots[table.minor];
    for (int64_t i = 0; i < rows; ++i) {
      const int32_t* own = slots + i * categories_;
      sums[table.find(own[table.major] - first_major, own[table.minor] - first_minor)] +=
          curvatures[i];
    }
    sums += table.partners.size();
  }
}

void LevelSums::add_as_hessian(const std::vector<double>& of_numbers, ColumnSums& out) const {
  const int64_t dense = plan_.dense_columns();
  const auto at = [&, size = std::ssize(out.gradient)](int64_t a, int64_t b) -> double& {
    return out.curvature[std::max(a, b) * size + std::min(a, b)];
  };
  for (int64_t j = 0; j < dense; ++j) {
    for (int64_t i = 0; i <= j; ++i)
      at(plan_.dense_position(j), plan_.dense_position(i)) += of_numbers[j * dense + i];
  }
  const int64_t pair_width = plan_.first_slots[categories_ - 1];
  for (int64_t k = 0, slot = 0; slot < plan_.slots(); ++slot) {
    while (slot >= plan_.first_slots[k + 1]) ++k;
    const int64_t own = plan_.slot_features[slot] + 1;
    if (own == 0) continue;
    const double* products = &by_slot_[slot * width_ + 1];
    at(own, own) += products[0];
    for (int64_t j = 0; j < dense; ++j) at(own, plan_.dense_position(j)) += products[j];
    for (int64_t other = 0; other < plan_.first_slots[k]; ++other) {
      const int32_t feature = plan_.slot_features[other];
      if (feature >= 0) at(own, feature + 1) += pairs_[slot * pair_width + other];
    }
  }
}

void LevelSums::add_by_level(const std::vector<double>& of_numbers, ColumnSums& out) const {
  double* to = out.curvature.data();
  const auto append = [&](std::span<const double> values) {
    for (const double value : values) *to++ += value;
  };
  append(of_numbers);
  for (int64_t slot = 0; slot < plan_.slots(); ++slot)
    append(by_slot_.all().subspan(slot * width_ + 1, plan_.dense_columns()));
  append(pairs_.all());
}

void LevelSums::add_to(const ColumnSums& of_numbers, ColumnSums& out) const {
  const int64_t dense = plan_.dense_columns();
  // Adds a vector for the dense columns, and the sum at `offset` in each slot, to one for all.
  const auto spread = [&](const double* of_dense, int64_t offset, double* to) {
    for (int64_t j = 0; j < dense; ++j) to[plan_.dense_position(j)] += of_dense[j];
    for (int64_t slot = 0; slot < plan_.slots(); ++slot) {
      const int32_t feature = plan_.slot_features[slot];
      if (feature >= 0) to[feature + 1] += by_slot_[slot * width_ + offset];
    }
  };
  out.loss += of_numbers.loss;
  spread(of_numbers.gradient.data(), 0, out.gradient.data());
  if (has_hessian(wanted_)) add_as_hessian(of_numbers.curvature, out);
  if (is_by_level(wanted_)) add_by_level(of_numbers.curvature, out);
  if (wanted_ != SumsWanted::diagonal) return;
  spread(of_numbers.curvature.data(), 1, out.curvature.data());
  spread(&of_numbers.curvature[dense], 1, &out.curvature[out.gradient.size()]);
}

void LevelSums::list_fields(Fields& field) {
  field("by_slot", by_slot_.all());
  field("pairs", pairs_.all());
}

}  // namespace glmfeed::trainer::cpu
