#include "trainer/tune/fold_scorer.hpp"

#include "base/parallel.hpp"
#include "trainer/family/density.hpp"
#include "trainer/model/auc.hpp"
#include "trainer/model/row_responses.hpp"
#include "trainer/query/multinomial.hpp"
#include "trainer/query/row_predictor.hpp"

namespace glmfeed::trainer {
namespace {

// A block, read once for the AUCs of all fits.
struct RankedBlock {
  design::BlockView view;
  RowResponses responses{view};

  void rank(const Problem& problem, const RowPredictor& predictor, const FoldRun& run,
            std::span<Auc> aucs) const {
    std::vector<double> predictors(run.rows * aucs.size());
    predictor.predict(view, run.row, predictors);
    for (int64_t row = run.row; row < run.row + run.rows; ++row) {
      for (size_t k = 0; k < aucs.size(); ++k) {
        aucs[k].add(predictors[(row - run.row) * aucs.size() + k] + responses.offset(row),
                    responses.coded_target(row, problem.outputs[k]), responses.weight(row));
      }
    }
  }
};

// A weight divides its row's variance and does not repeat the row, so the mean is over rows.
double continuous_log_loss(const FoldStatistics& statistics, const ScoredFit& fit, size_t output) {
  const double training_loss = fit.training.columns[output].loss;
  if (!std::isfinite(training_loss)) return HUGE_VAL;
  return -statistics.likelihood(fit.problem->spec.likelihood.power())
              .held_out(fit.fold, fit.problem->outputs[output].target,
                        fit.held_out.columns[output].loss, training_loss) /
         static_cast<double>(fit.held_out.rows);
}

}  // namespace

Query FoldScorer::ask(const ScoredFit& scored_fit) const {
  const Problem& problem = *scored_fit.problem;
  Query query = problem.query(Rows::all);
  query.likelihood.shape = search_.scored_shape.value_or(query.likelihood.shape);
  query.is_for_loss = true;
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    add_columns({SumsWanted::gradient, problem.outputs[k].target, problem.outputs[k].coding,
                 scored_fit.coefficients[k],
                 search_.metric == Metric::accuracy ? Measure::error : Measure::working},
                problem.classes, query);
  }
  return query;
}

void FoldScorer::score(ScoredFit& scored_fit) const {
  const Sums& sums = scored_fit.held_out;
  const Problem& problem = *scored_fit.problem;
  const Metric metric = search_.metric;
  double best = 0;  // The saturated model's log-likelihood, summed over all outputs.
  if (metric == Metric::log_loss) {
    for (const auto& bin : fold_statistics_.histogram(FoldChoice::only(scored_fit.fold)).bins())
      best += best_log_likelihood(problem.spec.likelihood, bin.value, bin.weight, 1);
  }
  scored_fit.scores.assign(count_targets(builder_.catalog().manifest()), NAN);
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
      score = continuous_log_loss(fold_statistics_, scored_fit, k);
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
  std::vector<RowPredictor> predictors;
  for (const ScoredFit* scored_fit : scored_fits) {
    Query query = ask(*scored_fit);
    // An intercept changes no rank, and would round small differences away.
    for (QueryColumn& column : query.columns) column.coefficients[0] = 0;
    predictors.emplace_back(query);
  }
  builder_.passes().visit_as_pass("ranking the held-out rows", [&](const data::Batch& batch) {
    const std::vector<FoldRun> runs =
        fold_runs(batch, *fold_statistics_.folds(), builder_.catalog());
    std::vector<RankedBlock> blocks;
    for (const data::Block& block : batch.blocks)
      blocks.push_back({predictors[0].view_of(batch.schema, block)});
    for_each_index(scored_fits.size(), builder_.options().threads, [&](size_t i) {
      for (const FoldRun& run : runs) {
        if (run.fold != scored_fits[i]->fold) continue;
        blocks[run.block - batch.blocks.data()].rank(*scored_fits[i]->problem, predictors[i], run,
                                                     aucs[i]);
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
        "or [[fold_by]]",
        name_of(search_.metric), scored_fit.fold + 1);
  }
  return is_loss(search_.metric) ? mean * static_cast<double>(scored_fit.problem->outputs.size())
                                 : mean;
}

}  // namespace glmfeed::trainer
