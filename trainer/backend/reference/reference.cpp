#include "trainer/backend/reference/reference.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "trainer/query/row_softmax.hpp"

namespace glmfeed::trainer {
namespace {

void add_point(const Query& query, const QueryColumn& column, const std::vector<double>& z,
               const scalar::Point& point, ColumnSums& sums) {
  const int64_t size = std::ssize(z);
  sums.loss += point.loss;
  const CurvatureLayout layout(column.wanted, size - 1, query.design);
  for (int64_t j = 0; j < size; ++j) {
    sums.gradient[j] += point.slope * z[j];
    if (column.wanted == SumsWanted::diagonal) sums.curvature[j] += point.curvature * z[j];
    for (int64_t k = layout.first(j); column.wanted >= SumsWanted::diagonal && k <= j; ++k) {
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

  void add(std::shared_ptr<const data::Batch> batch) override {
    for (const data::Block& block : batch->blocks) {
      const design::BlockView view(batch->schema, block, query_.design);
      const Bytes weights = view.row_weights();
      const Bytes offsets = view.row_offsets();
      std::vector<double> z(query_.features() + 1, 1.0);
      std::vector<double> targets(view.y->columns);
      for (int64_t row = 0; row < block.rows; ++row) {
        view.read_features(row, std::span(z).subspan(1));
        view.y->read_row(row, targets);
        for (int64_t j = 0; j < query_.features(); ++j) z[j + 1] -= query_.centre[j];
        add_row(z, targets, weights.size() > 0 ? weights.as<double>()[row] : 1,
                offsets.size() > 0 ? offsets.as<double>()[row] : 0);
      }
      sums_.rows += block.rows;
    }
  }

  Sums finish() override { return std::move(sums_); }

 private:
  void add_row(const std::vector<double>& z, const std::vector<double>& targets, double weight,
               double offset) {
    std::vector<double> eta;
    for (const QueryColumn& column : query_.columns) {
      eta.push_back(std::inner_product(z.begin(), z.end(), column.coefficients.begin(), 0.0));
    }
    scalar::tie_classes(query_, targets.data(), eta.data());
    for (size_t c = 0; c < eta.size(); ++c) {
      const QueryColumn& column = query_.columns[c];
      ColumnSums& sums = sums_.columns[c];
      if (column.wanted == SumsWanted::max_predictor_change) {
        sums.max_predictor_change = std::max(sums.max_predictor_change, std::abs(eta[c]));
        continue;
      }
      const scalar::Point point = scalar::point(
          query_.rule(column), column.coding(targets[column.target]), eta[c] + offset);
      add_point(query_, column, z, scalar::weighted(point, weight, column.measure), sums);
    }
    sums_.weight += weight;
  }

  Query query_;
  Sums sums_;
};

}  // namespace

std::unique_ptr<Evaluator> make_reference_evaluator() {
  return std::make_unique<ReferenceEvaluator>();
}

}  // namespace glmfeed::trainer
