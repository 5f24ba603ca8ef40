#include "trainer/fit/knot_check.hpp"

#include <map>

#include "design/formula.hpp"
#include "design/row_expansion.hpp"
#include "trainer/family/scalar_math.hpp"
#include "trainer/model/row_responses.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int64_t residual_rows = 20'000;
constexpr double spent_share = 0.9;       // Of a smooth's degrees of freedom.
constexpr double telling_deviations = 7;  // Of the chi-square, from its mean.

// The loss's slopes and curvatures in some rows.
struct Residuals {
  void add(const scalar::Point& point) {
    slope += point.slope;
    squares += point.slope * point.slope;
    curvature += point.curvature;
  }

  double slope = 0;
  double squares = 0;
  double curvature = 0;
};

// A smooth's rows by its level, and by the parts of the gaps between its knots.
using Cells = std::map<int64_t, Residuals>;

int64_t cell_of(const design::Term& term, design::RowInputs& row) {
  const double* numbers = row.numbers + (term.has_multiplier ? 1 : 0);
  row.numbers += term.inputs();
  int64_t cell = row.next_cell(term);
  const int64_t parts = term.curves.size() == 1 ? 8 : 2;
  for (size_t i = 0; i < term.curves.size() && term.is_smooth(); ++i) {
    const std::vector<double>& knots = term.curves[i].spec().knots;
    double x = numbers[i];
    if (term.curves[i].spec().is_cyclic) x -= knots.back() * std::floor(x / knots.back());
    const auto above = std::upper_bound(knots.begin() + 1, knots.end() - 1, x);
    const auto part =
        static_cast<int64_t>(std::clamp((x - above[-1]) / (*above - above[-1]), 0.0, 0.999) *
                             static_cast<double>(parts));
    cell = (cell * std::ssize(knots) + (above - knots.begin())) * parts + part;
  }
  return cell;
}

// For each term, the first output's residuals in a sample.
std::vector<Cells> sample_residuals(const Problem& problem, const Solution& solution,
                                    ProblemBuilder& builder) {
  const std::span<const design::Term> terms = problem.design.terms();
  const Output& output = problem.outputs[0];
  Query query = problem.query(Rows::sample);
  query.columns.push_back({.coefficients = solution.coefficients[0]});
  const RowPredictor predictor(query);
  std::vector<Cells> cells(terms.size());
  const auto add = [&](const data::Schema& schema, const data::Block& block) {
    const design::BlockView view = predictor.view_of(schema, block);
    const RowResponses responses(view);
    Vector eta(block.rows);
    predictor.predict(view, 0, eta);
    for (int64_t i = 0; i < block.rows; ++i) {
      const double y = responses.coded_target(i, output);
      const scalar::Point point =
          scalar::weighted(scalar::point({solution.likelihood}, y, eta[i] + responses.offset(i)),
                           responses.weight(i), Measure::working);
      design::RowInputs row{&view.x->values.as<double>()[i * view.x->columns]};
      if (view.codes != nullptr)
        row.codes = &view.codes->values.as<int32_t>()[i * view.codes->columns];
      for (size_t t = 0; t < terms.size(); ++t) {
        const int64_t cell = cell_of(terms[t], row);
        if (terms[t].is_smooth()) cells[t][cell].add(point);
      }
    }
  };
  builder.passes().visit_sample(residual_rows, [&](const data::Batch& batch) {
    for (const data::Block& block : batch.blocks) add(batch.schema, block);
  });
  return cells;
}

// A score test of a level for each cell. A cell's variance is the larger of what it shows and what
// the model expects, so that neither outliers nor a cell without events can decide it.
bool shows_pattern(const Cells& cells) {
  Residuals all;
  for (const auto& [cell, own] : cells) {
    all.squares += own.squares;
    all.curvature += own.curvature;
  }
  double chi_square = 0;
  for (const auto& [cell, own] : cells)
    chi_square +=
        own.slope * own.slope / std::max(own.squares, own.curvature * all.squares / all.curvature);
  const auto count = static_cast<double>(cells.size());
  return chi_square > count + telling_deviations * std::sqrt(2 * count);
}

// Whether more knots would let the smooth bend more. One with a knot at each value has all.
bool could_grow(const design::Term& term, const design::Formula& formula) {
  const bool is_fixed = std::ranges::any_of(term.penalties, &std::optional<double>::has_value);
  if (!term.is_smooth() || term.direction != 0 || is_fixed) return false;
  auto asked = std::ranges::find(formula.variables, term.name, &design::Variable::name);
  return std::ranges::any_of(term.curves, [&](const design::Curve& curve) {
    return std::ssize(curve.spec().knots) == asked++->size;
  });
}

}  // namespace

std::vector<std::string> check_knots(const Model& model, const Problem& problem,
                                     const Solution& solution, ProblemBuilder& builder) {
  const std::span<const design::Term> terms = problem.design.terms();
  if (std::ranges::none_of(terms, &design::Term::is_smooth)) return {};
  const design::Formula formula =
      design::Formula::parse(model.formula.value().text, model.formula.value().dot);
  const std::vector<Cells> cells = model.spikes ? std::vector<Cells>(terms.size())
                                                : sample_residuals(problem, solution, builder);
  std::vector<std::string> warnings;
  for (size_t t = 0; t < terms.size(); ++t) {
    if (!could_grow(terms[t], formula)) continue;
    const auto size = static_cast<double>(terms[t].size);
    const int64_t spent = std::ranges::count_if(
        solution.freedom, [&](const Vector& freedom) { return freedom[t] > spent_share * size; });
    if (spent == 0 && !shows_pattern(cells[t])) continue;
    warnings.push_back(fmt::format(
        "{} may have too few knots, since {}; try a larger k", printable(terms[t].name, 200),
        spent == 0     ? "the residuals still follow a pattern along it"
        : model.spikes ? fmt::format("{} of {} units use nearly all its degrees of freedom", spent,
                                     solution.freedom.size())
                       : fmt::format("it uses {:.1f} of its {} degrees of freedom",
                                     solution.freedom[0][t], size)));
  }
  return warnings;
}

}  // namespace glmfeed::trainer
