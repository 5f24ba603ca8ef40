#include "trainer/backend/cpu/row_sums.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/serializer.hpp"

namespace glmfeed::trainer::cpu {
namespace {

[[gnu::always_inline]] inline void sparse_add(const double* __restrict values,
                                              const int32_t* __restrict indices, int64_t count,
                                              double factor, double* __restrict sums) {
  int64_t k = 0;
  for (; k + 4 <= count; k += 4) {  // A row's indices differ, so no load need wait for a store.
    std::array<double, 4> own{};
    for (int i = 0; i < 4; ++i) own[i] = sums[indices[k + i]] + factor * values[k + i];
    for (int i = 0; i < 4; ++i) sums[indices[k + i]] = own[i];
  }
  for (; k < count; ++k) sums[indices[k]] += factor * values[k];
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

}  // namespace

RowSums::RowSums(const RowQuery& query, const RowQuery::Column& column, GramScratch& scratch)
    : asked(column), features(query.features) {
  if (wanted == SumsWanted::max_predictor_change) return;
  const int64_t size = padded(features);
  gradient = Aligned<double>(size);
  if (query.levels) levels.emplace(*query.levels, wanted);
  if (asked.working_set) working_set.emplace(*asked.working_set, query.kernels, scratch);
  if (has_gram(wanted)) matrix = Aligned<double>(side * side);
  if (wanted != SumsWanted::diagonal) return;
  first_row = Aligned<double>(size);
  diagonal = Aligned<double>(size);
  triples = Aligned<double>(3 * size);
}

void RowSums::code_targets(const Responses& responses, int64_t first, int64_t rows) {
  const int64_t outputs = responses.outputs;
  const double* targets = &responses.targets.as<double>()[first * outputs + asked.target];
  const std::span own(coded.data(), rows);
  if (outputs == 1) std::copy_n(targets, rows, own.begin());
  for (int64_t i = 0; outputs > 1 && i < rows; ++i) own[i] = targets[i * outputs];
  if (asked.coding != Coding{}) std::ranges::transform(own, own.begin(), asked.coding);
  shared_loss.reset();
  if (!is_plain_poisson(asked.rule) || !find_shared_losses(own)) return;
  const auto weights = responses.weights.as<double>();
  const auto losses = shared_losses.all().first(rows);
  shared_loss = weights.empty()
                    ? std::reduce(losses.begin(), losses.end())
                    : std::transform_reduce(losses.begin(), losses.end(), &weights[first], 0.0);
}

// Returns false unless all targets are small, whole counts, whose logarithms are in a table.
bool RowSums::find_shared_losses(std::span<const double> counts) const {
  constexpr size_t size = 64;  // Larger counts would lose too much to cancellation.
  static const auto table = [] {
    std::array<std::pair<double, double>, size> all{};
    for (size_t y = 1; y < size; ++y) all[y] = {y, static_cast<double>(y) * (std::log(y) - 1)};
    return all;
  }();
  double* const losses = shared_losses.data();
  for (size_t i = 0; i < counts.size(); ++i) {
    // Adding 2^52 leaves a whole number in the lowest bits.
    const auto& [count, loss] = table[std::bit_cast<uint64_t>(counts[i] + 0x1p52) % size];
    if (std::bit_cast<uint64_t>(count) != std::bit_cast<uint64_t>(counts[i])) return false;
    losses[i] = loss;
  }
  return true;
}

void RowSums::weigh_predictors(const RowSums& base, int64_t rows) {
  double sum = 0;
  for (int64_t i = 0; i < rows; ++i) sum += eta[i] = (eta[i] + asked.intercept) * base.curvature[i];
  std::fill(&eta[rows], &eta[padded(rows)], 0.0);
  scalars.slope += sum;
  of_block.slope += sum;
}

void RowSums::add_sparse_rows(const data::Tensor& x, int64_t first, int64_t rows) {
  const int64_t* offsets = x.offsets.as<int64_t>().data() + first;
  for (int64_t i = 0; i < rows; ++i) {
    const double* values = x.values.as<double>().data() + offsets[i];
    const int32_t* indices = x.indices.as<int32_t>().data() + offsets[i];
    const int64_t count = offsets[i + 1] - offsets[i];
    const double bend = curvature[i];
    if (working_set && bend != 0)
      working_set->add_sparse_row({indices, indices + count}, values, bend);
    if (wanted == SumsWanted::diagonal) {
      sparse_add_three(values, indices, count, eta[i], bend, triples.data());
      continue;
    }
    sparse_add(values, indices, count, eta[i], gradient.data());
    if (has_gram(wanted)) {
      for (int64_t k = 0; k < count; ++k) {
        sparse_add(values, indices, k + 1, bend * values[k], &matrix[indices[k] * side]);
      }
      sparse_add(values, indices, count, bend, &matrix[x.columns * side]);
    }
  }
}

void RowSums::add_local_rows(const LocalRows& x, const Kernels& kernels) const {
  kernels.accumulate_local(x, eta.data(), gradient.data());
  if (!has_gram(wanted)) return;
  kernels.gram_local(x, curvature.data(), matrix.data(), side);
  kernels.accumulate_local(x, curvature.data(), &matrix[features * side]);
}

void RowSums::add_own(ColumnSums& out) const {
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
  } else if (has_gram(wanted)) {
    sums[0] += scalars.curvature;
    for (int64_t j = 0; j < features; ++j) {
      add(sums + (j + 1) * size, matrix[features * side + j], &matrix[j * side], j + 1);
    }
  }
}

void RowSums::add_to(ColumnSums& out) const {
  out.max_predictor_change = std::max(out.max_predictor_change, max_predictor_change);
  if (is_rounded) out.is_rounded = true;
  if (wanted == SumsWanted::max_predictor_change) return;
  if (working_set) working_set->add_to(out);
  if (!levels) return add_own(out);
  ColumnSums of_numbers;
  of_numbers.gradient.resize(features + 1);
  of_numbers.curvature.resize(
      CurvatureLayout(has_gram(wanted) ? SumsWanted::hessian : wanted, features).count());
  add_own(of_numbers);
  levels->add_to(of_numbers, out);
}

void RowSums::list_fields(Fields& field) {
  field("loss", scalars.loss);
  field("slope", scalars.slope);
  field("curvature", scalars.curvature);
  field("max_predictor_change", max_predictor_change);
  field.optional("is_rounded", is_rounded);
  field("gradient", gradient.all());
  field("first_row", first_row.all());
  field("diagonal", diagonal.all());
  field("matrix", matrix.all());
  field("triples", triples.all());
  if (levels) field("levels", *levels);
  if (working_set) field("working_set", *working_set);
}

}  // namespace glmfeed::trainer::cpu
