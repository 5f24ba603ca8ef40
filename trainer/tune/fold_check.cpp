// Finds folds that leave a fit without an optimum, or a metric without a value, before any fit.
#include "trainer/tune/fold_statistics.hpp"

#include <set>

namespace glmfeed::trainer {
namespace {

constexpr int64_t check_rows = 2048;
constexpr int64_t check_runs = 64;

// Something that a fit needs to see of a target, and the folds that have it.
struct Outcome {
  std::string name;
  std::set<int32_t> folds;
};

// Each class in order, or the positive and the negative label, or else a value above 0.
std::vector<Outcome> outcomes_of(const Targets& targets, int64_t target, Family family) {
  std::vector<double> labels = targets.classes();
  if (family == Family::binomial)
    labels = {targets.coding(target).high, targets.coding(target).low};
  if (labels.empty()) return {Outcome{"above 0"}};
  std::vector<Outcome> outcomes(labels.size());
  for (size_t i = 0; i < labels.size(); ++i)
    outcomes[i].name = printable(targets.spelling(target, labels[i]), 40);
  return outcomes;
}

// `seen` has the outcomes of each target.
void note_outcomes(const Targets& targets, const data::Batch& batch, std::span<const FoldRun> runs,
                   std::span<std::vector<Outcome>> seen) {
  const std::vector<double>& classes = targets.classes();
  const int y = data::find_tensor(batch.schema, data::targets_name);
  std::vector<double> row(seen.size());
  for (const FoldRun& run : runs) {
    for (int64_t i = run.row; i < run.row + run.rows; ++i) {
      run.block->tensors[y].read_row(i, row);
      if (!classes.empty()) {
        seen[0]
            .at(std::ranges::lower_bound(classes, row[0]) - classes.begin())
            .folds.insert(run.fold);
        continue;
      }
      for (int64_t target = 0; target < std::ssize(row); ++target) {
        const double value = targets.coding(target)(row[target]);
        if (value > 0) seen[target][0].folds.insert(run.fold);
        if (value < 1 && seen[target].size() > 1) seen[target][1].folds.insert(run.fold);
      }
    }
  }
}

}  // namespace

void check_folds(ProblemBuilder& builder, const Folds& folds, Metric metric) {
  const ModelSpec& spec = builder.options().spec;
  const bool needs_all = metric == Metric::auc;
  if (spec.likelihood.allows_negative() || builder.design().history() != nullptr ||
      !(spec.intercept || needs_all))
    return;
  const data::Catalog& catalog = builder.catalog();
  const Targets& targets = builder.targets();
  std::vector<std::vector<Outcome>> seen(count_targets(catalog.manifest()));
  for (int64_t target = 0; target < std::ssize(seen); ++target)
    seen[target] = outcomes_of(targets, target, spec.likelihood.family);
  const auto add = [&](const data::Batch& batch) {
    note_outcomes(targets, batch, fold_runs(batch, folds, catalog), seen);
  };
  const auto find_lack = [&]() -> std::optional<std::string> {
    for (int64_t target = 0; target < std::ssize(seen); ++target) {
      for (const Outcome& outcome : seen[target]) {
        if (std::ssize(outcome.folds) >= (needs_all ? folds.count : 2)) continue;
        return fmt::format("{} is {} in only {} of the {} folds", targets.name(target),
                           outcome.name, outcome.folds.size(), folds.count);
      }
    }
    return std::nullopt;
  };
  builder.passes().visit_sample(check_rows, add, check_runs);
  if (find_lack() && check_rows < catalog.rows())
    builder.passes().visit_as_pass("checking the folds", add);
  const std::optional<std::string> lack = find_lack();
  if (!lack) return;
  throw input_error(
      "{}, {}; try {}", *lack,
      needs_all ? "and an AUC needs both classes in each" : "so a fit to the others has no optimum",
      folds.kind == FoldKind::random
          ? "[[fold_by=stratified]], another [[seed]] or [[folds]], or leave out what is so rare"
          : "[[fold_by=random]]");
}

}  // namespace glmfeed::trainer
