#include "trainer/backend/cpu/level_sums.hpp"

#include "base/error.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer::cpu {
namespace {

// A slot's products are added four at a time, in whatever vectors the target has.
constexpr int64_t product_step = 4;

void add_steps(const double* __restrict from, int64_t count, double* __restrict to) {
  for (int64_t j = 0; j < count; j += product_step) {
    for (int64_t i = 0; i < product_step; ++i) to[j + i] += from[j + i];
  }
}

}  // namespace

LevelPlan::LevelPlan(const design::Design& design, std::span<const double> centre) {
  for (const design::Term& term : design.terms()) {
    const auto first = static_cast<int32_t>(term.first);
    if (term.kind == design::TermKind::numbers) {
      number_features.push_back(first);
      continue;
    }
    for (int32_t level = 0; level < term.levels; ++level) {
      const int32_t feature = level < term.baseline() ? -1 : first + level - term.baseline();
      slot_features.push_back(feature);
      if (feature >= 0 && centre[feature] != 0) shifts.emplace_back(feature, centre[feature]);
    }
    first_slots.push_back(static_cast<int32_t>(slots()));
  }
}

void LevelPlan::find_slots(const data::Tensor& codes, int64_t first_row, int64_t rows,
                           int32_t* out) const {
  const int64_t count = codes.columns;
  const int32_t* given = codes.values.as<int32_t>().data() + first_row * count;
  for (int64_t k = 0; k < count; ++k) {
    const uint32_t first = first_slots[k];
    uint32_t largest = 0;
    for (int64_t at = k; at < rows * count; at += count) {
      const auto code = static_cast<uint32_t>(given[at]);
      largest = std::max(largest, code);
      out[at] = static_cast<int32_t>(first + code);
    }
    if (largest >= first_slots[k + 1] - first)
      throw run_error("a producer sent a code that is no level");
  }
}

LevelCoefficients LevelPlan::of_levels(std::span<const double> coefficients) const {
  LevelCoefficients own;
  for (const int32_t j : slot_features) own.by_slot.push_back(j < 0 ? 0 : coefficients[j]);
  for (const auto& [feature, shift] : shifts) own.shift -= shift * coefficients[feature];
  return own;
}

void LevelPlan::predict(const LevelCoefficients& own, const int32_t* slots, int64_t rows,
                        double* eta) const {
  const int64_t categories = std::ssize(first_slots) - 1;
  for (int64_t i = 0; i < rows; ++i) {
    double sum = own.shift;
    for (int64_t k = 0; k < categories; ++k) sum += own.by_slot[*slots++];
    eta[i] += sum;
  }
}

LevelSums::LevelSums(const LevelPlan& plan, SumsWanted wanted)
    : plan_(plan),
      wanted_(wanted),
      categories_(std::ssize(plan.first_slots) - 1),
      width_(has_hessian(wanted) ? padded(1 + std::ssize(plan.number_features), product_step)
             : wanted == SumsWanted::diagonal ? 1
                                              : 0),
      slopes_(plan.slots()),
      products_(plan.slots() * width_),
      pairs_(has_hessian(wanted) ? plan.slots() * plan.first_slots[categories_ - 1] : 0),
      row_(width_) {}

void LevelSums::add(const Tile& numbers, const int32_t* slots, const double* slopes,
                    const double* curvatures) {
  const auto scatter = [&, count = categories_](const double* factors, double* sums) {
    for (int64_t i = 0; i < numbers.rows; ++i) {
      const double factor = factors[i];
      for (int64_t k = 0; k < count; ++k) sums[slots[i * count + k]] += factor;
    }
  };
  scatter(slopes, slopes_.data());
  if (wanted_ == SumsWanted::diagonal) scatter(curvatures, products_.data());
  if (has_hessian(wanted_)) add_products(numbers, slots, curvatures);
}

void LevelSums::add_products(const Tile& numbers, const int32_t* slots, const double* curvatures) {
  const int64_t pair_width = plan_.first_slots[categories_ - 1];
  double* const row = row_.data();
  for (int64_t i = 0; i < numbers.rows; ++i, slots += categories_) {
    const double curvature = curvatures[i];
    const double* values = static_cast<const double*>(numbers.values) + i * numbers.columns;
    for (int64_t j = 0; j < numbers.columns; ++j)
      row[j] = curvature * (values[j] - numbers.centre[j]);
    row[numbers.columns] = curvature;
    for (int64_t k = 0; k < categories_; ++k) {
      add_steps(row, width_, &products_[slots[k] * width_]);
      double* const pairs = pairs_.data() + slots[k] * pair_width;
      for (int64_t l = 0; l < k; ++l) pairs[slots[l]] += curvature;
    }
  }
}

std::vector<double> LevelSums::whole_hessian(const std::vector<double>& of_numbers) const {
  const int64_t numbers = std::ssize(plan_.number_features);
  const int64_t size = 1 + numbers + plan_.slots() - std::ranges::count(plan_.slot_features, -1);
  std::vector<double> matrix(size * size);
  // The intercept is feature -1.
  const auto at = [&](int64_t a, int64_t b) -> double& {
    return matrix[(std::max(a, b) + 1) * size + std::min(a, b) + 1];
  };
  const auto feature_of = [&](int64_t j) { return j == 0 ? -1 : plan_.number_features[j - 1]; };
  for (int64_t j = 0; j <= numbers; ++j) {
    for (int64_t i = 0; i <= j; ++i)
      at(feature_of(j), feature_of(i)) = of_numbers[j * (numbers + 1) + i];
  }
  const int64_t pair_width = plan_.first_slots[categories_ - 1];
  for (int64_t k = 0, slot = 0; slot < plan_.slots(); ++slot) {
    while (slot >= plan_.first_slots[k + 1]) ++k;
    const int32_t own = plan_.slot_features[slot];
    if (own < 0) continue;
    at(own, own) = at(own, -1) = products_[slot * width_ + numbers];
    for (int64_t j = 0; j < numbers; ++j)
      at(own, plan_.number_features[j]) = products_[slot * width_ + j];
    for (int64_t other = 0; other < plan_.first_slots[k]; ++other) {
      const int32_t feature = plan_.slot_features[other];
      if (feature >= 0) at(own, feature) = pairs_[slot * pair_width + other];
    }
  }
  // Makes the sums of z zᵀ those of z - shift, in one place after another.
  for (const auto& [own, shift] : plan_.shifts) {
    at(own, own) += shift * (shift * at(-1, -1) - 2 * at(own, -1));
    for (int64_t a = -1; a < size - 1; ++a) {
      if (a != own) at(own, a) -= shift * at(a, -1);
    }
  }
  return matrix;
}

void LevelSums::add_to(const ColumnSums& of_numbers, ColumnSums& out) const {
  const int64_t size = std::ssize(out.gradient);
  const int64_t own_size = std::ssize(of_numbers.gradient);
  const auto spread = [&](const double* numbers, const Aligned<double>& levels) {
    std::vector<double> all(size);
    all[0] = numbers[0];
    for (int64_t j = 1; j < own_size; ++j) all[plan_.number_features[j - 1] + 1] = numbers[j];
    for (int64_t slot = 0; slot < plan_.slots(); ++slot) {
      if (plan_.slot_features[slot] >= 0) all[plan_.slot_features[slot] + 1] = levels[slot];
    }
    return all;
  };
  const auto add = [](const std::vector<double>& values, double* to) {
    std::transform(values.begin(), values.end(), to, to, std::plus{});
  };
  out.loss += of_numbers.loss;
  std::vector<double> gradient = spread(of_numbers.gradient.data(), slopes_);
  for (const auto& [feature, shift] : plan_.shifts) gradient[feature + 1] -= shift * gradient[0];
  add(gradient, out.gradient.data());
  if (has_hessian(wanted_)) add(whole_hessian(of_numbers.curvature), out.curvature.data());
  if (wanted_ != SumsWanted::diagonal) return;
  std::vector<double> first_row = spread(of_numbers.curvature.data(), products_);
  std::vector<double> diagonal = spread(&of_numbers.curvature[own_size], products_);
  for (const auto& [feature, shift] : plan_.shifts) {
    diagonal[feature + 1] += shift * (shift * first_row[0] - 2 * first_row[feature + 1]);
    first_row[feature + 1] -= shift * first_row[0];
  }
  add(first_row, out.curvature.data());
  add(diagonal, &out.curvature[size]);
}

void LevelSums::list_fields(Fields& field) {
  field("slopes", slopes_.all());
  field("products", products_.all());
  field("pairs", pairs_.all());
}

}  // namespace glmfeed::trainer::cpu
