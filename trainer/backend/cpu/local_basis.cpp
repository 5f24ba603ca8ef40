#include "trainer/backend/cpu/local_basis.hpp"

#include <Eigen/Core>
#include <numeric>
#include <utility>

namespace glmfeed::trainer::cpu {
namespace {

using Matrix = Eigen::Map<Eigen::MatrixXd>;
using ConstMatrix = Eigen::Map<const Eigen::MatrixXd>;

int64_t count_bsplines(const design::Term& term) {
  int64_t count = 1;
  for (const design::Curve& curve : term.curves) count *= curve.bsplines();
  return count;
}

bool is_of_splines(const design::Term& term) {
  constexpr int64_t max_bsplines = 2048;
  return term.size > 0 && !term.curves.empty() && term.curves.size() <= 3 &&
         std::ranges::all_of(term.curves, &design::Curve::is_spline) &&
         count_bsplines(term) <= max_bsplines;
}

// B-splines sum to 1, so taking a mean from each coefficient takes it from the feature.
std::vector<double> combinations_of(const design::Term& term) {
  const int64_t count = count_bsplines(term);
  const int64_t skipped = term.means.empty() ? 0 : 1;
  std::vector<double> all;
  for (int64_t j = 0; j < term.width; ++j) {
    for (int64_t i = 0; i < count; ++i) {
      double product = 1;
      for (int64_t feature = j + skipped, bspline = i; const design::Curve& curve : term.curves) {
        product *= curve.coefficient(feature % curve.size(), bspline % curve.bsplines());
        feature /= curve.size();
        bspline /= curve.bsplines();
      }
      all.push_back(product - (skipped == 0 ? 0 : term.means[j]));
    }
  }
  return all;
}

}  // namespace

bool LocalBasis::suits(const Query& query) {
  return query.rows != Rows::minibatch && !query.has_working_sets() &&
         std::ranges::any_of(query.design.terms(), is_of_splines) &&
         std::ranges::all_of(query.columns, [](const QueryColumn& column) {
           return column.wanted < SumsWanted::diagonal || has_hessian(column.wanted);
         });
}

LocalBasis::LocalBasis(const Query& query)
    : design_(query.design), centre_(query.centre), late_centre_(query.centre), local_(query) {
  history_features_ = design_.history() == nullptr ? 0 : design_.history()->size;
  int64_t features = history_features_;
  for (const design::Term& term : design_.row_terms()) terms_.push_back({&term});
  for (const bool splines : {true, false}) {
    values_in_fours_ = row_values_;
    for (LocalTerm& own : terms_) {
      const design::Term& term = *own.term;
      if (is_of_splines(term) != splines || term.size == 0) continue;
      own = {&term, features, row_values_, splines ? count_bsplines(term) : term.width};
      if (splines) own.combinations = combinations_of(term);
      if (term.kind == design::TermKind::numbers) late_centre_[term.first] = 0;
      features += term.size / term.width * own.width;
      row_values_ += splines ? int64_t{1} << 2 * term.curves.size() : term.width;
    }
  }
  local_.centre.assign(features, 0);
  if (design_.history() == nullptr) local_.design = {};
  for (QueryColumn& column : local_.columns)
    column.coefficients = local_coefficients(column.coefficients);
}

std::vector<double> LocalBasis::local_coefficients(const std::vector<double>& coefficients) const {
  std::vector<double> local(local_.features() + 1);
  std::copy_n(coefficients.begin(), history_features_ + 1, local.begin());
  local[0] -=
      std::inner_product(late_centre_.begin(), late_centre_.end(), coefficients.begin() + 1, 0.0);
  for (const auto& [term, first, place, width, combinations] : terms_) {
    const int64_t cells = term->size / term->width;
    const ConstMatrix own(coefficients.data() + 1 + term->first, term->width, cells);
    if (combinations.empty()) {
      std::copy_n(own.data(), own.size(), local.begin() + 1 + first);
    } else {
      Matrix(&local[1 + first], width, cells) =
          ConstMatrix(combinations.data(), width, term->width).lazyProduct(own);
    }
  }
  return local;
}

std::vector<double> LocalBasis::restated(std::span<const double> local) const {
  const int64_t count = std::ssize(local) / (local_.features() + 1);
  const ConstMatrix from(local.data(), local_.features() + 1, count);
  std::vector<double> all((design_.features + 1) * count);
  Matrix to(all.data(), design_.features + 1, count);
  to.topRows(history_features_ + 1) = from.topRows(history_features_ + 1);
  for (const auto& [term, first, place, width, combinations] : terms_) {
    if (combinations.empty())
      to.middleRows(1 + term->first, term->size) = from.middleRows(1 + first, term->size);
    for (int64_t cell = 0; !combinations.empty() && cell < term->size / term->width; ++cell) {
      to.middleRows(1 + term->first + cell * term->width, term->width).noalias() =
          ConstMatrix(combinations.data(), width, term->width).transpose() *
          from.middleRows(1 + first + cell * width, width);
    }
  }
  to.bottomRows(design_.features).noalias() -=
      Eigen::Map<const Eigen::VectorXd>(late_centre_.data(), design_.features) * from.row(0);
  return all;
}

void LocalBasis::add_restated(const ColumnSums& local, ColumnSums& out) const {
  ColumnSums own{local.loss, local.max_predictor_change};
  if (!local.gradient.empty()) own.gradient = restated(local.gradient);
  if (!local.curvature.empty()) {
    const int64_t side = local_.features() + 1;
    const int64_t size = design_.features + 1;
    // Read in Eigen's order, the sums are the upper triangle.
    Eigen::MatrixXd square =
        ConstMatrix(local.curvature.data(), side, side).selfadjointView<Eigen::Upper>();
    square =
        ConstMatrix(restated({square.data(), square.data() + square.size()}).data(), size, side)
            .transpose();
    own.curvature = restated({square.data(), square.data() + square.size()});
    Matrix(own.curvature.data(), size, size).triangularView<Eigen::StrictlyLower>().setZero();
  }
  out.add(own);
}

template <int curves>
void LocalBasis::expand_splines(const LocalTerm& own, std::span<design::RowInputs> rows,
                                double* __restrict values, int32_t* __restrict indices) const {
  const design::Term& term = *own.term;
  const design::Curve* const curve = term.curves.data();
  for (design::RowInputs& row : rows) {
    const double multiplier = term.has_multiplier ? *row.numbers++ : 1;
    const double* const inputs = std::exchange(row.numbers, row.numbers + curves);
    const int64_t cell = row.next_cell(term);
    values[0] = cell >= 0 ? multiplier : cell == -1 ? 0 : NAN;
    indices[0] = static_cast<int32_t>(own.first + std::max<int64_t>(0, cell) * own.width);
#pragma GCC unroll 3
    for (int32_t c = 0, count = 1, stride = 1; c < curves; ++c, count *= 4) {
      design::Curve::Four four;
      const int32_t start = curve[c].evaluate_bsplines(inputs[c], four);
#pragma GCC unroll 4
      for (int32_t k = 3; k >= 0; --k) {
#pragma GCC unroll 4
        for (int32_t i = 0; i < count; ++i) {
          values[k * count + i] = values[i] * four[k];
          indices[k * count + i] = indices[i] + (start + k) * stride;
        }
      }
      stride *= static_cast<int32_t>(curve[c].bsplines());
    }
    values += row_values_;
    indices += row_values_;
  }
}

void LocalBasis::expand_plain(const LocalTerm& own, std::span<design::RowInputs> rows,
                              double* values, int32_t* indices) const {
  const design::Term& term = *own.term;
  design::TermValues products;
  for (design::RowInputs& row : rows) {
    const double* given =
        term.kind == design::TermKind::product ? products.of(term, row.numbers).data() : nullptr;
    const double plain =
        term.kind == design::TermKind::numbers ? *row.numbers++ - centre_[term.first] : 1;
    const int64_t cell = row.next_cell(term);
    for (int64_t j = 0; j < own.width; ++j) {
      // A product, since a branch on the baseline would often be mispredicted.
      values[j] =
          cell < -1 ? NAN : static_cast<double>(cell >= 0) * (given == nullptr ? plain : given[j]);
      indices[j] = static_cast<int32_t>(own.first + std::max<int64_t>(0, cell) * own.width + j);
    }
    values += row_values_;
    indices += row_values_;
  }
}

void LocalBasis::expand(std::span<design::RowInputs> rows, double* values, int32_t* indices) const {
  constexpr std::array by_curves{&LocalBasis::expand_plain, &LocalBasis::expand_splines<1>,
                                 &LocalBasis::expand_splines<2>, &LocalBasis::expand_splines<3>};
  for (const LocalTerm& own : terms_) {
    const auto expand_term = by_curves.at(own.combinations.empty() ? 0 : own.term->curves.size());
    (this->*expand_term)(own, rows, values + own.place, indices + own.place);
  }
}

}  // namespace glmfeed::trainer::cpu
