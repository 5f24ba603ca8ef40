#include "trainer/solve/scaled_cholesky.hpp"

#include <Eigen/Cholesky>
#include <utility>

#include "base/random_bits.hpp"
#include "base/serializer.hpp"

namespace glmfeed::trainer {
namespace {

// Work is cut into blocks of rows and panels of columns, which threads share and a stop can end.
constexpr int64_t cholesky_block_rows = 128;
constexpr int64_t panel_columns = 64;

void for_each_panel(int64_t first, int64_t end, const SolverThreads& threads,
                    const std::function<void(int64_t start, int64_t count)>& call) {
  threads.for_each((end - first + panel_columns - 1) / panel_columns, [&](size_t i) {
    const int64_t start = first + static_cast<int64_t>(i) * panel_columns;
    call(start, std::min(panel_columns, end - start));
  });
}

}  // namespace

ScaledCholesky::ScaledCholesky(Eigen::MatrixXd upper, Eigen::VectorXd scale, double min_pivot,
                               const SolverThreads& threads)
    : scale_(std::move(scale)), factor_(std::move(upper)) {
  for (int64_t j = 0; j < size(); ++j) {
    factor_.col(j) = scale_.cwiseProduct(factor_.col(j)) * scale_[j];
    if (skips(j)) factor_(j, j) = 1;
  }
  for (int64_t first = 0; first < size(); first += cholesky_block_rows) {
    const int64_t width = std::min(cholesky_block_rows, size() - first);
    factor_diagonal_block(first, width, min_pivot);
    update_rest(first, width, threads);
  }
}

void ScaledCholesky::factor_diagonal_block(int64_t first, int64_t width, double min_pivot) {
  auto block = factor_.block(first, first, width, width);
  Eigen::MatrixXd copy = block;
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>, Eigen::Upper> cholesky(copy);
  const double least =
      cholesky.info() == Eigen::Success ? std::pow(copy.diagonal().minCoeff(), 2) : 0;
  least_pivot_ = std::min(least_pivot_, least);
  if (least > min_pivot) {
    block = copy;
    return;
  }
  for (int64_t j = 0; j < width; ++j) {
    auto above = block.col(j).head(j);
    for (int64_t k = 0; k < j; ++k) {  // With few rows, nearly all are skipped and cost nothing.
      if (skips(first + k)) continue;
      above[k] = (above[k] - block.col(k).head(k).dot(above.head(k))) / block(k, k);
    }
    const double pivot = block(j, j) - above.squaredNorm();
    block(j, j) = pivot > min_pivot ? std::sqrt(pivot) : 1;
    if (pivot > min_pivot) continue;
    const int64_t skipped = first + j;
    factor_.col(skipped).head(skipped).setZero();
    factor_.row(skipped).tail(size() - skipped - 1).setZero();
    scale_[skipped] = 0;
  }
}

// Completes the block's rows of the factor, and takes them out of the rows below.
void ScaledCholesky::update_rest(int64_t first, int64_t width, const SolverThreads& threads) {
  if (scale_.segment(first, width).isZero(0)) return;
  const int64_t rest = first + width;
  for_each_panel(rest, size(), threads, [&](int64_t start, int64_t count) {
    factor_.block(first, first, width, width)
        .transpose()
        .triangularView<Eigen::Lower>()
        .solveInPlace(factor_.block(first, start, width, count));
  });
  for_each_panel(rest, size(), threads, [&](int64_t start, int64_t count) {
    const int64_t rows = start + count - rest;
    factor_.block(rest, start, rows, count).noalias() -=
        factor_.block(first, rest, width, rows).transpose() *
        factor_.block(first, start, width, count);
  });
}

// Float32 products leave errors near 1e-7 of the largest eigenvalue. A few steps of the power
// method find that and the smallest well enough.
bool ScaledCholesky::allows_rough_sums() const {
  constexpr double min_rough_pivot = 1e-4;
  constexpr double max_rough_condition = 1e6;
  if (!(least_pivot_ > min_rough_pivot)) return false;
  Eigen::VectorXd large(size());
  for (int64_t j = 0; j < size(); ++j) large[j] = random_uniform(0, j) - 0.5;
  Eigen::VectorXd small = large;
  const auto upper = factor_.triangularView<Eigen::Upper>();
  const auto lower = factor_.transpose().triangularView<Eigen::Lower>();
  for (int step = 0; step < 5; ++step) {
    large.normalize();
    large = lower * (upper * large).eval();
    small.normalize();
    lower.solveInPlace(small);
    upper.solveInPlace(small);
  }
  return large.norm() * small.norm() < max_rough_condition;
}

void ScaledCholesky::solve_in_place(double* values) const {
  Eigen::Map<Eigen::VectorXd> step(values, size());
  step.array() *= scale_.array();
  factor_.transpose().triangularView<Eigen::Lower>().solveInPlace(step);
  factor_.triangularView<Eigen::Upper>().solveInPlace(step);
  step.array() *= scale_.array();
}

void ScaledCholesky::solve_columns(Eigen::MatrixXd& columns, const SolverThreads& threads) const {
  for_each_panel(0, columns.cols(), threads, [&](int64_t start, int64_t count) {
    auto panel = columns.block(0, start, size(), count);
    panel.array().colwise() *= scale_.array();
    factor_.transpose().triangularView<Eigen::Lower>().solveInPlace(panel);
    threads.throw_if_stopped();
    factor_.triangularView<Eigen::Upper>().solveInPlace(panel);
    panel.array().colwise() *= scale_.array();
  });
}

double ScaledCholesky::log_determinant() const {
  double sum = 0;
  for (int64_t j = 0; j < size(); ++j)
    sum += skips(j) ? 0 : 2 * std::log(factor_(j, j) / scale_[j]);
  return sum;
}

// It is V Vᵀ, where V is the inverse of the factor's last rows and columns, and is triangular too.
Eigen::MatrixXd ScaledCholesky::inverse_from(int64_t first, const SolverThreads& threads) const {
  const int64_t side = size() - first;
  Eigen::MatrixXd root = Eigen::MatrixXd::Identity(side, side);
  for_each_panel(0, side, threads, [&](int64_t start, int64_t count) {
    factor_.block(first, first, start + count, start + count)
        .triangularView<Eigen::Upper>()
        .solveInPlace(root.block(0, start, start + count, count));
  });
  root.array().colwise() *= scale_.tail(side).array();
  Eigen::MatrixXd inverse(side, side);
  for_each_panel(0, side, threads, [&](int64_t start, int64_t count) {
    inverse.block(0, start, start + count, count).noalias() =
        root.topRightCorner(start + count, side - start) *
        root.block(start, start, count, side - start).transpose();
  });
  return inverse.selfadjointView<Eigen::Upper>();
}

void ScaledCholesky::list_fields(Fields& field) {
  std::vector<double> scale(scale_.begin(), scale_.end());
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

}  // namespace glmfeed::trainer
