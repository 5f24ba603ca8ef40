#include "trainer/backend/reference/reference.hpp"

#include <algorithm>
#include <utility>

#include "trainer/glm/scalar_math.hpp"

namespace glmfeed {
namespace {

void add_row(const Query& query, const QueryColumn& column, const std::vector<double>& z, double y,
             ColumnSums& sums) {
  const int64_t size = std::ssize(z);
  double eta = 0;
  for (int64_t j = 0; j < size; ++j) eta += z[j] * column.weights[j];
  if (column.terms == Terms::reach) {
    sums.reach = std::max(sums.reach, std::abs(eta));
    return;
  }
  const scalar::Point point = scalar::point(query.likelihood, column.coding(y), eta);
  sums.loss += point.loss;
  const CurvatureLayout layout(column.terms, size - 1, query.history.get());
  for (int64_t j = 0; j < size; ++j) {
    sums.gradient[j] += point.slope * z[j];
    if (column.terms == Terms::diagonal) sums.curvature[j] += point.curvature * z[j];
    for (int64_t k = layout.first(j); column.terms >= Terms::diagonal && k <= j; ++k) {
      sums.curvature[layout.place(j) + k] += point.curvature * (z[j] * z[k]);
    }
  }
}

class ReferenceEvaluator final : public Evaluator {
 public:
  [[nodiscard]] std::string description() const override { return "reference (float64)"; }

  void begin(const Query& query) override {
    query_ = query;
    sums_ = Sums::for_query(query);
  }

  void add(std::shared_ptr<const Batch> batch) override {
    for (const Block& block : batch->blocks) {
      const BlockView view(batch->schema, block);
      std::vector<double> z(query_.features() + 1, 1.0);
      std::vector<double> targets(view.y->columns);
      for (int64_t row = 0; row < block.rows; ++row) {
        view.read_features(row, query_.history.get(), std::span(z).subspan(1));
        view.y->read_row(row, targets);
        for (int64_t j = 0; j < query_.features(); ++j) z[j + 1] -= query_.centre[j];
        for (size_t c = 0; c < query_.columns.size(); ++c) {
          const QueryColumn& column = query_.columns[c];
          add_row(query_, column, z, targets[column.target], sums_.columns[c]);
        }
      }
      sums_.rows += block.rows;
    }
  }

  Sums finish() override { return std::move(sums_); }

 private:
  Query query_;
  Sums sums_;
};

}  // namespace

std::unique_ptr<Evaluator> make_reference_evaluator() {
  return std::make_unique<ReferenceEvaluator>();
}

}  // namespace glmfeed
