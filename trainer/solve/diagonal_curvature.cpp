// The curvature as the Hessian's diagonal or its blocks, after taking out what each feature shares
// with its intercept.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/serializer.hpp"
#include "trainer/solve/curvature_forms.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

// In a wide ridge, only the features that a few rows each can determine gain from their own scales.
constexpr int64_t rows_for_each_scale = 5;

class DiagonalCurvature final : public Curvature {
 public:
  DiagonalCurvature() = default;
  explicit DiagonalCurvature(const CurvatureSource& source)
      : run_(source.problem.run_size()), mean_(source.problem.size()), inverse_(mean_.size()) {
    const Vector& sums = source.sums.values;
    const double weight = source.sums.weight;
    const Problem& problem = source.problem;
    is_sound = is_finite(sums);
    if (!is_sound) return;
    matrix = quadratic_of(source.sums, source.penalty);
    const CurvatureLayout layout(SumsWanted::diagonal, problem.features(), problem.design);
    const auto sums_of = [&](int64_t a) { return &sums[a / run_ * layout.count()]; };
    for (int64_t start = 0; problem.spec.intercept && start < problem.size(); start += run_) {
      const double* own = sums_of(start);
      if (!(own[0] > 0)) continue;
      inverse_[start] = weight / own[0];
      for (int64_t j = 1; j < run_; ++j)
        mean_[start + j] = source.is_free[start + j] ? own[j] / own[0] : 0;
    }
    diagonal.resize(problem.size());
    for (int64_t a = 0; a < problem.size(); ++a)
      diagonal[a] = sums_of(a)[layout.place(a % run_) + a % run_] / weight;
    const auto scale_of = [&](int64_t a) {
      return source.is_free[a] ? inverse_root(diagonal[a] + source.penalty.ridge_on(a)) : 0;
    };
    for (const Quadratic::Block& block : matrix.blocks) {
      if (block.first % run_ == 0) continue;
      block.size == 1 ? invert(block, scale_of(block.first), source.penalty.ridge_on(block.first))
                      : factor(block, scale_of);
    }
    std::erase_if(skipped, [&](int64_t a) { return !source.is_free[a]; });
    if (source.sums.has_even_scales) {
      even_out();
    } else if (problem.is_wide_ridge()) {
      even_out_all_but(problem.runs() * problem.rows / rows_for_each_scale);
    }
    if (!problem.is_nonsmooth()) matrix = {};
    if (problem.spec.intercept) return;
    Vector means(mean_.size());
    for (int64_t a = 0; a < problem.size(); ++a) {
      const double* own = sums_of(a);
      if (a % run_ != 0 && own[0] > 0) means[a] = own[a % run_] / std::sqrt(own[0] * weight);
    }
    add_shared_direction(means);
  }

  [[nodiscard]] Vector solve_kept(const Vector& gradient) const override {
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

  // The penalty's bound holds once the intercepts are solved for.
  [[nodiscard]] double kept_gap_bound(const Iterate& at, const Penalty& penalty) const override {
    if (!penalty.spec().is_penalized()) return infinity;
    const Vector& gradient = at.gradient;
    double twice = 2 * penalty.duality_gap({at.coefficients, at.objective, reduced(gradient)});
    for (size_t start = 0; start < gradient.size(); start += run_) {
      twice += gradient[start] * gradient[start] * inverse_[start];
    }
    return twice / 2;
  }

 private:
  [[nodiscard]] CurvatureForm form() const override { return CurvatureForm::diagonal; }
  void list_own_fields(Fields& field) override {
    field("block_size", run_);
    field("mean", mean_);
    field("inverse", inverse_);
    field("factors", factors_);
    field("shared_direction", shared_);
  }

  // With no intercept to take them up, the features' means are a direction that is far more curved
  // than any diagonal shows. Each run's matrix gains their outer product, by Sherman and Morrison.
  void add_shared_direction(const Vector& means) {
    Vector solved = solve_kept(means);
    for (size_t start = 0; start < solved.size(); start += run_) {
      const auto own = std::span(solved).subspan(start, run_);
      const double size = std::transform_reduce(own.begin(), own.end(), &means[start], 1.0);
      for (double& value : own) value /= std::sqrt(size);
    }
    shared_ = std::move(solved);
  }

  [[nodiscard]] bool is_scaled_feature(size_t a) const { return a % run_ != 0 && inverse_[a] != 0; }

  // The most curved features keep their own scales, and the others share the next one.
  void even_out_all_but(int64_t kept) {
    Vector inverses;
    for (size_t a = 0; a < inverse_.size(); ++a) {
      if (is_scaled_feature(a)) inverses.push_back(inverse_[a]);
    }
    if (kept >= std::ssize(inverses)) return;
    std::ranges::nth_element(inverses, inverses.begin() + kept);
    for (size_t a = 0; a < inverse_.size(); ++a) {
      if (is_scaled_feature(a)) inverse_[a] = std::min(inverse_[a], inverses[kept]);
    }
  }

  void even_out() {
    double total = 0;
    double count = 0;
    for (size_t a = 0; a < inverse_.size(); ++a) {
      if (!is_scaled_feature(a)) continue;
      total += 1 / inverse_[a];
      ++count;
    }
    for (size_t a = 0; a < inverse_.size(); ++a) {
      if (is_scaled_feature(a)) inverse_[a] = count / total;
    }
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
  void invert(const Quadratic::Block& block, double scale, double ridge) {
    const double spread = matrix.values[block.place];
    const double curvature = spread * scale * scale > rounding_pivot ? spread
                             : scale > 0                             ? ridge
                                                                     : 0;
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

  int64_t run_ = 1;
  Vector mean_;
  Vector inverse_;
  Vector shared_;
  std::vector<std::pair<int64_t, ScaledCholesky>> factors_;
};

}  // namespace

std::shared_ptr<Curvature> make_diagonal_curvature(const CurvatureSource& source) {
  return std::make_shared<DiagonalCurvature>(source);
}

std::shared_ptr<Curvature> empty_diagonal_curvature() {
  return std::make_shared<DiagonalCurvature>();
}

}  // namespace glmfeed::trainer
