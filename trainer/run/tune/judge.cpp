#include "trainer/run/tune/judge.hpp"

#include "trainer/glm/density.hpp"
#include "trainer/glm/multinomial.hpp"
#include "trainer/glm/ranking.hpp"
#include "wire/parallel.hpp"

namespace glmfeed {
namespace {

// A block's values as float64.
struct PlainRows {
  PlainRows(const Schema& schema, const Block& block, const Encoding* encoding)
      : view(schema, block, encoding),
        x(view.x->float64_values()),
        y(view.y->float64_values()),
        weights(view.row_weights()),
        offsets(view.row_offsets()) {}

  // Less a constant, which changes no rank.
  [[nodiscard]] double predictor(int64_t row, const std::vector<double>& centre,
                                 const std::vector<double>& with_intercept) const {
    const double* coefficients = with_intercept.data() + 1;
    const int64_t first = view.x->row_start(row);
    const auto values = x.as<double>().subspan(first, view.x->row_start(row + 1) - first);
    double sum = offsets.size() > 0 ? offsets.as<double>()[row] : 0;
    for (size_t k = 0; k < values.size(); ++k) {
      sum += view.x->layout == Layout::dense
                 ? (values[k] - centre[k]) * coefficients[k]
                 : values[k] * coefficients[view.x->indices.as<int32_t>()[first + k]];
    }
    return sum;
  }

  void rank(const Submission& submission, const FoldRun& run, std::span<Ranking> rankings) const {
    const Problem& problem = *submission.problem;
    for (size_t k = 0; k < rankings.size(); ++k) {
      const Output& output = problem.outputs[k];
      for (int64_t row = run.row; row < run.row + run.rows; ++row) {
        rankings[k].add(predictor(row, problem.centre, submission.weights[k]),
                        output.coding(y.as<double>()[row * view.y->columns + output.target]),
                        weights.size() > 0 ? weights.as<double>()[row] : 1);
      }
    }
  }

  BlockView view;
  Bytes x;
  Bytes y;
  Bytes weights;
  Bytes offsets;
};

}  // namespace

Query Judge::ask(const Submission& submission) const {
  const Problem& problem = *submission.problem;
  Query query = problem.query(Rows::all);
  query.likelihood.shape = search_.scored_shape.value_or(query.likelihood.shape);
  query.is_for_loss = true;
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    add_columns({Terms::gradient, problem.outputs[k].target, problem.outputs[k].coding,
                 submission.weights[k],
                 search_.metric == Metric::accuracy ? Measure::error : Measure::steering},
                problem.classes, query);
  }
  return query;
}

// Of all outputs together.
double Judge::saturated_log_likelihood(const Submission& submission) const {
  double sum = 0;
  for (const Histogram::Bin& bin : folding_.histogram(FoldChoice::only(submission.fold)).bins()) {
    sum += best_log_likelihood(submission.problem->spec.likelihood, bin.value, bin.weight, 1);
  }
  return sum;
}

// A weight divides its row's variance and does not repeat the row, so the mean is over rows.
double Judge::continuous_log_loss(const Submission& submission, size_t output) const {
  const Problem& problem = *submission.problem;
  const double training_loss = submission.training.columns[output].loss;
  if (!std::isfinite(training_loss)) return HUGE_VAL;
  return -folding_.likelihood(problem.spec.likelihood.power())
              .held_out(submission.fold, problem.outputs[output].target,
                        submission.held_out.columns[output].loss, training_loss) /
         static_cast<double>(submission.held_out.rows);
}

void Judge::score(Submission& submission) const {
  const Sums& sums = submission.held_out;
  const Problem& problem = *submission.problem;
  const Metric metric = search_.metric;
  const double best = metric == Metric::log_loss ? saturated_log_likelihood(submission) : 0;
  submission.scores.assign(count_targets(folding_.catalog().manifest()), NAN);
  for (size_t k = 0; k < problem.outputs.size(); ++k) {
    const int64_t target = problem.outputs[k].target;
    const double loss =
        join_classes(std::span(sums.columns).subspan(k), problem.runs(), Terms::gradient).loss;
    double& score = submission.scores[target];
    if (!std::isfinite(loss)) {
      score = loss_sign(metric) * HUGE_VAL;
    } else if (metric >= Metric::pseudo_r2) {
      const Scores scores = folding_.scorer(submission.fold).scores(target, loss);
      score = metric == Metric::mcfadden ? scores.mcfadden : scores.cohen;
    } else if (needs_dispersion(submission)) {
      score = continuous_log_loss(submission, k);
    } else if (metric == Metric::log_loss) {
      score = (loss - best / static_cast<double>(problem.outputs.size())) / sums.weight;
    } else {
      score = metric == Metric::accuracy ? 1 - loss / sums.weight : 2 * loss / sums.weight;
    }
  }
}

void Judge::rank(std::span<Submission* const> submissions) const {
  const size_t outputs = submissions[0]->problem->outputs.size();
  std::vector<std::vector<Ranking>> rankings(submissions.size(), std::vector<Ranking>(outputs));
  ground_.passes().visit_as_pass("ranking the held-out rows", [&](const Batch& batch) {
    const std::vector<FoldRun> runs = fold_runs(batch, *folding_.folds(), folding_.catalog());
    std::vector<PlainRows> blocks;
    for (const Block& block : batch.blocks) {
      blocks.emplace_back(batch.schema, block, ground_.design().encoding.get());
    }
    for_each_index(submissions.size(), threads_, [&](size_t i) {
      for (const FoldRun& run : runs) {
        if (run.fold != submissions[i]->fold) continue;
        blocks[run.block - batch.blocks.data()].rank(*submissions[i], run, rankings[i]);
      }
    });
  });
  for (size_t i = 0; i < submissions.size(); ++i) {
    submissions[i]->scores.clear();
    for (Ranking& ranking : rankings[i]) submissions[i]->scores.push_back(ranking.area());
  }
}

double Judge::overall(const Submission& submission) const {
  const double mean = FoldSpread(submission.scores).mean;
  if (std::isnan(mean)) {
    throw input_error(
        "--metric {} is not defined on fold {}, whose target never varies; try other --folds or "
        "--fold-by",
        name_of(search_.metric), submission.fold + 1);
  }
  return is_loss(search_.metric) ? mean * static_cast<double>(submission.problem->outputs.size())
                                 : mean;
}

}  // namespace glmfeed
