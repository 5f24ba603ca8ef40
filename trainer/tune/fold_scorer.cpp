#include "trainer/tune/fold_scorer.hpp"

#include "base/parallel.hpp"
#include "trainer/family/density.hpp"
#include "trainer/model/auc.hpp"
#include "trainer/query/multinomial.hpp"

namespace glmfeed::trainer {
namespace {

// A block's values as float64.
struct PlainRows {
  PlainRows(const data::Schema& schema, const data::Block& block, const design::Encoding* encoding)
      : view(schema, block, encoding),
        x(view.x->float64_values()),
        y(view.y->float64_values()),
        weights(view.row_weights()),
        offsets(view.row_offsets()) {}

  // The linear predictor up to a constant, which changes no rank.
  [[nodiscard]] double predictor(int64_t row, const std::vector<double>& centre,
                                 const std::vector<double>& with_intercept) const {
    const double* coefficients = with_intercept.data() + 1;
    const int64_t first = view.x->row_start(row);
    const auto values = x.as<double>().subspan(first, view.x->row_start(row + 1) - first);
    double sum = offsets.size() > 0 ? offsets.as<double>()[row] : 0;
    for (size_t k = 0; k < values.size(); ++k) {
      sum += view.x->layout == data::Layout::dense
                 ? (values[k] - centre[k]) * coefficients[k]
                 : values[k] * coefficients[view.x->indices.as<int32_t>()[first + k]];
    }
    return sum;
  }

  void rank(const ScoredFit& scored_fit, const FoldRun& run, std::span<Auc> aucs) const {
    const Problem& problem = *scored_fit.problem;
    for (size_t k = 0; k < aucs.size(); ++k) {
      const Output& output = problem.outputs[k];
      for (int64_t row = run.row; row < run.row + run.rows; ++row) {
        aucs[k].add(predictor(row, problem.centre, scored_fit.coefficients[k]),
                    output.coding(y.as<double>()[row * view.y->columns + output.target]),
                    weights.size() > 0 ? weights.as<double>()[row] : 1);
      }
    }
  }

  design::BlockView view;
  Bytes x;
  Bytes y;
  Bytes weights;
  Bytes offsets;
};

}  // namespace

Query FoldScorer::ask(const ScoredFit& scored_fit) const {
  const Problem& problem = *scored_fit.problem;
  Query query = problem.query(Rows::all);
  query.likelihood.shape = search_.scored_shape.value_or(query.likelihood.shape);
  query.is_for_loss = true;
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    add_columns({SumsWanted::gradient, problem.outputs[k].target, problem.outputs[k].coding,
                 scored_fit.coefficients[k],
                 search_.metric == Metric::accuracy ? Measure::error : Measure::steering},
                problem.classes, query);
  }
  return query;
}

// Summed over all outputs.
double FoldScorer::saturated_log_likelihood(const ScoredFit& scored_fit) const {
  double sum = 0;
  for (const Histogram::Bin& bin :
       fold_statistics_.histogram(FoldChoice::only(scored_fit.fold)).bins()) {
    sum += best_log_likelihood(scored_fit.problem->spec.likelihood, bin.value, bin.weight, 1);
  }
  return sum;
}

// A weight divides its row's variance and does not repeat the row, so the mean is over rows.
double FoldScorer::continuous_log_loss(const ScoredFit& scored_fit, size_t output) const {
  const Problem& problem = *scored_fit.problem;
  const double training_loss = scored_fit.training.columns[output].loss;
  if (!std::isfinite(training_loss)) return HUGE_VAL;
  return -fold_statistics_.likelihood(problem.spec.likelihood.power())
              .held_out(scored_fit.fold, problem.outputs[output].target,
                        scored_fit.held_out.columns[output].loss, training_loss) /
         static_cast<double>(scored_fit.held_out.rows);
}

void FoldScorer::score(ScoredFit& scored_fit) const {
  const Sums& sums = scored_fit.held_out;
  const Problem& problem = *scored_fit.problem;
  const Metric metric = search_.metric;
  const double best = metric == Metric::log_loss ? saturated_log_likelihood(scored_fit) : 0;
  scored_fit.scores.assign(count_targets(fold_statistics_.catalog().manifest()), NAN);
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    const int64_t target = problem.outputs[k].target;
    const double loss =
        join_classes(std::span(sums.columns).subspan(k), problem.runs(), SumsWanted::gradient).loss;
    double& score = scored_fit.scores[target];
    if (!std::isfinite(loss)) {
      score = loss_sign(metric) * HUGE_VAL;
    } else if (metric >= Metric::pseudo_r2) {
      const Scores scores = fold_statistics_.scorer(scored_fit.fold).scores(target, loss);
      score = metric == Metric::mcfadden ? scores.mcfadden : scores.cohen;
    } else if (needs_dispersion(scored_fit)) {
      score = continuous_log_loss(scored_fit, k);
    } else if (metric == Metric::log_loss) {
      score = (loss - best / static_cast<double>(problem.outputs.size())) / sums.weight;
    } else {
      score = metric == Metric::accuracy ? 1 - loss / sums.weight : 2 * loss / sums.weight;
    }
  }
}

void FoldScorer::rank(std::span<ScoredFit* const> scored_fits) const {
  const size_t outputs = scored_fits[0]->problem->outputs.size();
  std::vector<std::vector<Auc>> aucs(scored_fits.size(), std::vector<Auc>(outputs));
  builder_.passes().visit_as_pass("ranking the held-out rows", [&](const data::Batch& batch) {
    const std::vector<FoldRun> runs =
        fold_runs(batch, *fold_statistics_.folds(), fold_statistics_.catalog());
    std::vector<PlainRows> blocks;
    for (const data::Block& block : batch.blocks) {
      blocks.emplace_back(batch.schema, block, builder_.design().encoding.get());
    }
    for_each_index(scored_fits.size(), threads_, [&](size_t i) {
      for (const FoldRun& run : runs) {
        if (run.fold != scored_fits[i]->fold) continue;
        blocks[run.block - batch.blocks.data()].rank(*scored_fits[i], run, aucs[i]);
      }
    });
  });
  for (size_t i = 0; i < scored_fits.size(); ++i) {
    scored_fits[i]->scores.clear();
    for (Auc& auc : aucs[i]) scored_fits[i]->scores.push_back(auc.area());
  }
}

double FoldScorer::overall(const ScoredFit& scored_fit) const {
  const double mean = FoldSpread(scored_fit.scores).mean;
  if (std::isnan(mean)) {
    throw input_error(
        "[[metric={}]] is not defined on fold {}, whose target never varies; try other [[folds]] "
        "or "
        "[[fold_by]]",
        name_of(search_.metric), scored_fit.fold + 1);
  }
  return is_loss(search_.metric) ? mean * static_cast<double>(scored_fit.problem->outputs.size())
                                 : mean;
}

}  // namespace glmfeed::trainer
