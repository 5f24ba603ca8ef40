#include "trainer/solve/curvature.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer {

void list_fields(Fields& field, Quadratic::Block& own) {
  field("first", own.first);
  field("size", own.size);
  field("place", own.place);
}

void list_fields(Fields& field, Quadratic::RankOne& own) {
  field("factor", own.factor);
  field("vector", own.vector);
}

namespace {

// A feature is skipped if the ones before it explain all but this share of its sum of squares.
// Below it, a pivot is mostly the rounding of the sums.
constexpr double min_pivot = 1e-12;
// Float32 products leave errors near 1e-7, which must stay well below the smallest eigenvalue.
constexpr double min_rough_pivot = 1e-4;
constexpr double min_rough_inverse_condition = 1e-6;

// The Cholesky factor of a matrix whose rows and columns are scaled, so that units do not matter.
class ScaledCholesky {
 public:
  ScaledCholesky() = default;
  // Only the upper triangle counts. `scale` is the inverse root of each feature's curvature
  // before anything was taken out of it, or 0 for a feature that is left out.
  ScaledCholesky(const Eigen::Ref<const Eigen::MatrixXd>& upper, Eigen::VectorXd scale)
      : scale_(std::move(scale)) {
    const auto reset = [&] {
      factor_ = scale_.asDiagonal() * upper * scale_.asDiagonal();
      factor_.diagonal() += (scale_.array() == 0).cast<double>().matrix();
    };
    reset();
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper> cholesky(factor_);
    if (cholesky.info() == Eigen::Success) {
      least_pivot_ = std::pow(factor_.diagonal().minCoeff(), 2);
      inverse_condition_ = cholesky.rcond();
    }
    if (least_pivot_ > min_pivot) return;
    reset();
    factor_skipping_small_pivots();
  }

  [[nodiscard]] bool allows_rough_sums() const {
    return least_pivot_ > min_rough_pivot && inverse_condition_ > min_rough_inverse_condition;
  }
  [[nodiscard]] bool skips(int64_t j) const { return scale_[j] == 0; }
  [[nodiscard]] int64_t size() const { return scale_.size(); }

  void list_fields(Fields& field) {
    Vector scale(scale_.begin(), scale_.end());
    field("scale", scale);
    const int64_t side = std::ssize(scale);
    if (field.is_loading()) {
      // The square is allocated only if the saved triangle fills half of it.
      size_t bytes = 0;
      for (const auto column : field.get<std::vector<std::string_view>>("columns"))
        bytes += column.size();
      if (bytes / sizeof(double) != scale.size() * (scale.size() + 1) / 2)
        throw run_error("a Cholesky factor has the wrong size");
      scale_ = Eigen::Map<const Eigen::VectorXd>(scale.data(), side);
      factor_.resize(side, side);
    }
    std::vector<std::span<double>> columns(side);
    for (int64_t j = 0; j < side; ++j) columns[j] = std::span(&factor_(0, j), j + 1);
    field("columns", std::span(columns));
  }

  void solve_in_place(double* values) const {
    Eigen::Map<Eigen::VectorXd> step(values, size());
    step.array() *= scale_.array();
    factor_.transpose().triangularView<Eigen::Lower>().solveInPlace(step);
    factor_.triangularView<Eigen::Upper>().solveInPlace(step);
    step.array() *= scale_.array();
  }

 private:
  // Without pivoting, so that of two features that repeat each other the first one stays.
  void factor_skipping_small_pivots() {
    for (int64_t j = 0; j < size(); ++j) {
      Eigen::Map<Eigen::VectorXd> above(&factor_(0, j), j);
      for (int64_t k = 0; k < j; ++k) {  // With few rows, nearly all are skipped and cost nothing.
        if (skips(k)) continue;
        above[k] = (above[k] - factor_.col(k).head(k).dot(above.head(k))) / factor_(k, k);
      }
      const double pivot = factor_(j, j) - above.squaredNorm();
      factor_(j, j) = pivot > min_pivot ? std::sqrt(pivot) : 1;
      if (pivot > min_pivot) continue;
      above.setZero();
      factor_.row(j).tail(size() - j - 1).setZero();
      scale_[j] = 0;
    }
  }

  Eigen::VectorXd scale_;
  Eigen::MatrixXd factor_;  // Upper triangular.
  double least_pivot_ = 0;
  double inverse_condition_ = 0;
};

double inverse_root(double value) {
  return value > std::numeric_limits<double>::min() ? 1 / std::sqrt(value) : 0;
}

// The objective's smooth curvature. From SumsWanted::diagonal, the blocks hold what is left of
// the features after taking out what they share with the intercept, and a term holds that.
Quadratic quadratic_of(const Vector& sums, SumsWanted wanted, double weight,
                       const Problem& problem) {
  const int64_t size = has_hessian(wanted) ? problem.size() : problem.run_size();
  const CurvatureLayout layout(wanted, size - 1, problem.design);
  Quadratic result;
  for (int64_t start = 0; start < problem.size(); start += size) {
    const double* own = &sums[start / size * layout.count()];
    Vector mean(size);
    if (!has_hessian(wanted) && problem.spec.intercept && own[0] > 0) {
      for (int64_t a = 0; a < size; ++a) mean[a] = own[a] / own[0];
      result.terms.push_back({own[0] / weight, Vector(problem.size())});
      std::ranges::copy(mean, &result.terms.back().vector[start]);
    }
    for (int64_t first = 0, end = 0; first < size; first = end) {
      for (++end; end < size && layout.first(end) == first;) ++end;
      result.blocks.push_back({start + first, end - first, std::ssize(result.values)});
      for (int64_t a = first; a < end; ++a) {
        for (int64_t b = first; b < end; ++b) {
          const auto [low, high] = std::minmax(a, b);
          const double ridge = a == b ? problem.ridge_on(a) : 0;
          result.values.push_back(
              (own[layout.place(high) + low] - mean[a] * mean[b] * own[0]) / weight + ridge);
        }
      }
    }
  }
  return result;
}

// The whole Hessian.
class Factor final : public Curvature {
 public:
  Factor() = default;
  Factor(const Vector& sums, SumsWanted wanted, double weight, const Problem& problem,
         const Output& output) {
    const int64_t size = problem.size();
    // Read in Eigen's order, the sums are the upper triangle.
    const Eigen::Map<const Eigen::MatrixXd> upper(sums.data(), size, size);
    is_sound = upper.allFinite();
    if (!is_sound) return;
    Eigen::MatrixXd mean = upper / weight;
    Eigen::VectorXd scale(size);
    for (int64_t a = 0; a < size; ++a) {
      mean(a, a) += problem.ridge_on(a);
      const bool is_free = problem.is_free(output, a);
      scale[a] = is_free ? inverse_root(mean(a, a)) : 0;
      has_flat_feature = has_flat_feature || (is_free && upper(a, a) == 0);
    }
    // The mean's memory goes before that of a lasso's matrix is taken.
    const ScaledCholesky& factor = factors_.emplace_back(std::exchange(mean, {}), std::move(scale));
    // A feature that seems flat may only have underflowed.
    is_sound = wanted != SumsWanted::rough_hessian ||
               (factor.allows_rough_sums() && !(has_flat_feature && !problem.spec.has_ridge()));
    for (int64_t a = 0; a < size; ++a) {
      if (a % problem.run_size() > 0 && factor.skips(a) && problem.is_free(output, a))
        skipped.push_back(a);
    }
    if (problem.spec.has_lasso()) matrix = quadratic_of(sums, wanted, weight, problem);
  }

  [[nodiscard]] Vector solve(const Vector& gradient) const override {
    Vector step = gradient;
    factors_.front().solve_in_place(step.data());
    return step;
  }

 private:
  void list_own_fields(Fields& field) override { field("factors", factors_); }

  std::vector<ScaledCholesky> factors_;  // One, if the sums are finite.
};

// The Hessian's diagonal or its blocks, after taking out what each feature shares with its
// intercept.
class Blocks final : public Curvature {
 public:
  Blocks() = default;
  Blocks(const Vector& sums, double weight, const Problem& problem, const Output& output)
      : ridge_(problem.spec.ridge()),
        run_(problem.run_size()),
        mean_(problem.size()),
        inverse_(mean_.size()) {
    is_sound = is_finite(sums);
    if (!is_sound) return;
    matrix = quadratic_of(sums, SumsWanted::diagonal, weight, problem);
    const CurvatureLayout layout(SumsWanted::diagonal, problem.features(), problem.design);
    const auto sums_of = [&](int64_t a) { return &sums[a / run_ * layout.count()]; };
    for (int64_t start = 0; problem.spec.intercept && start < problem.size(); start += run_) {
      const double* own = sums_of(start);
      if (!(own[0] > 0)) continue;
      inverse_[start] = weight / own[0];
      for (int64_t j = 1; j < run_; ++j)
        mean_[start + j] = output.allows(j - 1) ? own[j] / own[0] : 0;
    }
    const auto scale_of = [&](int64_t a) {
      const double whole = sums_of(a)[layout.place(a % run_) + a % run_] / weight + ridge_;
      return output.allows(a - 1) ? inverse_root(whole) : 0;
    };
    for (const Quadratic::Block& block : matrix.blocks) {
      if (block.first % run_ == 0) continue;
      block.size == 1 ? invert(block, scale_of(block.first)) : factor(block, scale_of);
    }
    std::erase_if(skipped, [&](int64_t a) { return !output.allows(a - 1); });
    if (!problem.spec.has_lasso()) matrix = {};
    if (problem.spec.intercept) return;
    Vector means(mean_.size());
    for (int64_t a = 0; a < problem.size(); ++a) {
      const double* own = sums_of(a);
      if (a % run_ != 0 && own[0] > 0) means[a] = own[a % run_] / std::sqrt(own[0] * weight);
    }
    add_shared_direction(means);
  }

  [[nodiscard]] Vector solve(const Vector& gradient) const override {
    Vector step = reduced(gradient);
    for (size_t a = 0; a < step.size(); ++a) step[a] *= inverse_[a];
    for (const auto& [first, factor] : factors_) factor.solve_in_place(&step[first]);
    for (int64_t start = 0; start < std::ssize(step); start += run_) {
      if (!shared_.empty()) {
        const auto own = std::span(shared_).subspan(start, run_);
        const double share = std::transform_reduce(own.begin(), own.end(), &gradient[start], 0.0);
        for (int64_t j = 0; j < run_; ++j) step[start + j] -= share * own[j];
      }
      step[start] = gradient[start] * inverse_[start] -
                    std::transform_reduce(&mean_[start], &mean_[start] + run_, &step[start], 0.0);
    }
    return step;
  }

  // With the intercepts solved for, the objective is at least as curved as the penalty.
  [[nodiscard]] double gap_bound(const Vector& gradient, const Penalty& penalty) const override {
    if (!(ridge_ > 0)) return infinity;
    double twice = 2 * penalty.duality_gap(reduced(gradient));
    for (size_t start = 0; start < gradient.size(); start += run_) {
      twice += gradient[start] * gradient[start] * inverse_[start];
    }
    return twice / 2;
  }

 private:
  void list_own_fields(Fields& field) override {
    field("ridge", ridge_);
    field("block_size", run_);
    field("mean", mean_);
    field("inverse", inverse_);
    field("factors", factors_);
    field("shared_direction", shared_);
  }

  // With no intercept to take them up, the features' means are a direction that is far more curved
  // than any diagonal shows. Each run's matrix gains their outer product, by Sherman and Morrison.
  void add_shared_direction(const Vector& means) {
    Vector solved = solve(means);
    for (size_t start = 0; start < solved.size(); start += run_) {
      const auto own = std::span(solved).subspan(start, run_);
      const double size = std::transform_reduce(own.begin(), own.end(), &means[start], 1.0);
      for (double& value : own) value /= std::sqrt(size);
    }
    shared_ = std::move(solved);
  }

  // What is left for the features once the intercepts are solved for.
  [[nodiscard]] Vector reduced(Vector gradient) const {
    for (size_t start = 0; start < gradient.size(); start += run_) {
      const double slope = std::exchange(gradient[start], 0);
      for (size_t a = start; a < start + run_; ++a) gradient[a] -= mean_[a] * slope;
    }
    return gradient;
  }

  // There may be millions of these, so they are kept as plain numbers.
  void invert(const Quadratic::Block& block, double scale) {
    const double spread = matrix.values[block.place];
    const double curvature = spread * scale * scale > min_pivot ? spread : scale > 0 ? ridge_ : 0;
    curvature > 0 ? static_cast<void>(inverse_[block.first] = 1 / curvature)
                  : skipped.push_back(block.first);
  }

  void factor(const Quadratic::Block& block, const auto& scale_of) {
    Eigen::VectorXd scale(block.size);
    for (int64_t j = 0; j < block.size; ++j) scale[j] = scale_of(block.first + j);
    const Eigen::Map<const Eigen::MatrixXd> square(&matrix.values[block.place], block.size,
                                                   block.size);
    factors_.emplace_back(block.first, ScaledCholesky(square, std::move(scale)));
    for (int64_t j = 0; j < block.size; ++j) {
      inverse_[block.first + j] = 1;
      if (factors_.back().second.skips(j)) skipped.push_back(block.first + j);
    }
  }

  double ridge_ = 0;
  int64_t run_ = 1;
  Vector mean_;
  Vector inverse_;
  Vector shared_;
  std::vector<std::pair<int64_t, ScaledCholesky>> factors_;
};

}  // namespace

Vector Quadratic::multiply(const Vector& vector) const {
  Vector product(vector.size());
  for (const Block& block : blocks) {
    const Eigen::Map<const Eigen::MatrixXd> matrix(&values[block.place], block.size, block.size);
    Eigen::Map<Eigen::VectorXd>(&product[block.first], block.size).noalias() =
        matrix * Eigen::Map<const Eigen::VectorXd>(&vector[block.first], block.size);
  }
  for (const RankOne& term : terms) {
    add_scaled(product, term.factor * dot(term.vector, vector), term.vector);
  }
  return product;
}

std::shared_ptr<const Curvature> Curvature::from_sums(const Vector& sums, SumsWanted wanted,
                                                      double weight, const Problem& problem,
                                                      const Output& output) {
  if (has_hessian(wanted)) return std::make_shared<Factor>(sums, wanted, weight, problem, output);
  return std::make_shared<Blocks>(sums, weight, problem, output);
}

void Curvature::list_shared(Fields& field, std::shared_ptr<const Curvature>& curvature) {
  field.shared(curvature, [&](std::shared_ptr<Curvature>& own) {
    bool is_whole = dynamic_cast<const Factor*>(own.get()) != nullptr;
    field("is_whole", is_whole);
    if (!own && is_whole) own = std::make_shared<Factor>();
    if (!own) own = std::make_shared<Blocks>();
    field("blocks", own->matrix.blocks);
    field("values", own->matrix.values);
    field("terms", own->matrix.terms);
    field("is_sound", own->is_sound);
    field("has_flat_feature", own->has_flat_feature);
    field("skipped", own->skipped);
    own->list_own_fields(field);
  });
}

}  // namespace glmfeed::trainer
