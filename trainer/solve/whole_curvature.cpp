// The curvature as the Cholesky factor of the whole Hessian.
#include "base/serializer.hpp"
#include "trainer/solve/curvature_forms.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

class WholeCurvature final : public Curvature {
 public:
  WholeCurvature() = default;
  explicit WholeCurvature(const CurvatureSource& source) {
    const Problem& problem = source.problem;
    const int64_t size = problem.size();
    // Read in Eigen's order, the sums are the upper triangle.
    const Eigen::Map<const Eigen::MatrixXd> upper(source.sums.values.data(), size, size);
    is_exact = true;
    is_sound = upper.allFinite();
    if (!is_sound) return;
    Eigen::MatrixXd mean = upper / source.sums.weight;
    Eigen::VectorXd scale(size);
    diagonal.assign(mean.diagonal().begin(), mean.diagonal().end());
    source.penalty.for_each_square_entry(
        [&](int64_t a, int64_t b, double value) { mean(a, b) += value; });
    for (int64_t a = 0; a < size; ++a) {
      mean(a, a) += source.penalty.ridge_on(a);
      scale[a] = source.is_free[a] ? inverse_root(mean(a, a)) : 0;
    }
    factor_ = ScaledCholesky(std::move(mean), scale,
                             source.checks_rank ? doubtful_pivot : rounding_pivot, source.threads);
    for (int64_t a = 0; a < size; ++a) {
      if (a % problem.run_size() > 0 && factor_.skips(a) && source.is_free[a]) skipped.push_back(a);
    }
    // A feature that seems flat may only have underflowed, and is skipped unless there is a ridge.
    is_sound = source.sums.wanted != SumsWanted::rough_hessian ||
               (skipped.empty() && factor_.allows_rough_sums());
    if (problem.is_nonsmooth()) matrix = quadratic_of(source.sums, source.penalty);
    // No more features than rows can be independent.
    const int64_t kept = std::ranges::count(source.is_free, true) - std::ssize(skipped);
    if (is_sound && source.checks_rank && (kept < source.sums.rows || problem.spec.has_ridge()))
      add_probes(upper, scale, source);
  }

 private:
  void add_probes(const Eigen::Map<const Eigen::MatrixXd>& upper, const Eigen::VectorXd& scale,
                  const CurvatureSource& source) {
    std::vector<int64_t> doubtful = skipped;
    std::erase_if(doubtful, [&](int64_t a) { return scale[a] == 0; });
    Eigen::MatrixXd columns(upper.rows(), doubtful.size());
    for (int64_t i = 0; const int64_t a : doubtful) {
      columns.col(i).head(a) = upper.col(a).head(a);
      columns.col(i++).tail(upper.rows() - a) = upper.row(a).tail(upper.rows() - a);
    }
    columns /= -source.sums.weight;
    factor_.solve_columns(columns, source.threads);
    for (int64_t i = 0; const int64_t a : doubtful) {
      columns(a, i) = 1;
      probes.push_back({a, Vector(columns.col(i).begin(), columns.col(i).end())});
      ++i;
    }
  }

  [[nodiscard]] Vector solve_kept(const Vector& gradient) const override {
    Vector step = gradient;
    factor_.solve_in_place(step.data());
    return step;
  }

  [[nodiscard]] CurvatureForm form() const override { return CurvatureForm::whole; }
  void list_own_fields(Fields& field) override { field("factor", factor_); }

  ScaledCholesky factor_;
};

}  // namespace

std::shared_ptr<Curvature> make_whole_curvature(const CurvatureSource& source) {
  return std::make_shared<WholeCurvature>(source);
}

std::shared_ptr<Curvature> empty_whole_curvature() { return std::make_shared<WholeCurvature>(); }

}  // namespace glmfeed::trainer
