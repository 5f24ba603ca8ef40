#include "trainer/tune/fold_check.hpp"

#include <set>

namespace glmfeed::trainer {
namespace {

constexpr int64_t check_rows = 2048;
constexpr int64_t check_runs = 64;

// For each target and each outcome that a fit needs, the folds that have it.
class Outcomes {
 public:
  Outcomes(const data::Catalog& catalog, const Targets& targets, const Folds& folds, Family family)
      : catalog_(catalog), targets_(targets), folds_(folds), family_(family) {
    const size_t kinds =
        family == Family::binomial ? 2 : std::max<size_t>(1, targets.classes().size());
    seen_.assign(count_targets(catalog.manifest()), std::vector<std::set<int32_t>>(kinds));
  }

  void add(const data::Batch& batch) {
    std::vector<double> row(seen_.size());
    const int y = data::find_tensor(batch.schema, data::targets_name);
    for (const FoldRun& run : fold_runs(batch, folds_, catalog_)) {
      for (int64_t i = run.row; i < run.row + run.rows; ++i) {
        run.block->tensors[y].read_row(i, row);
        for (int64_t target = 0; target < std::ssize(row); ++target)
          add(target, row[target], run.fold);
      }
    }
  }

  // A message, if some outcome is in fewer than `least` folds.
  [[nodiscard]] std::optional<std::string> lack(size_t least) const {
    for (int64_t target = 0; target < std::ssize(seen_); ++target) {
      for (size_t kind = 0; kind < seen_[target].size(); ++kind) {
        const size_t count = seen_[target][kind].size();
        if (count >= least) continue;
        return fmt::format("{} is {} in only {} of the {} folds", targets_.name(target),
                           name(target, kind), count, folds_.count);
      }
    }
    return std::nullopt;
  }

 private:
  void add(int64_t target, double stored, int32_t fold) {
    std::vector<std::set<int32_t>>& seen = seen_[target];
    if (const std::vector<double>& classes = targets_.classes(); !classes.empty()) {
      seen.at(std::ranges::lower_bound(classes, stored) - classes.begin()).insert(fold);
      return;
    }
    const double value = targets_.coding(target)(stored);
    if (value > 0) seen[0].insert(fold);
    if (family_ == Family::binomial && value < 1) seen[1].insert(fold);
  }

  [[nodiscard]] std::string name(int64_t target, size_t kind) const {
    if (family_ == Family::multinomial)
      return printable(targets_.spelling(target, targets_.classes()[kind]), 40);
    if (family_ != Family::binomial) return "above 0";
    const Coding coding = targets_.coding(target);
    return printable(targets_.spelling(target, kind == 0 ? coding.high : coding.low), 40);
  }

  const data::Catalog& catalog_;
  const Targets& targets_;
  const Folds& folds_;
  Family family_;
  std::vector<std::vector<std::set<int32_t>>> seen_;
};

}  // namespace

void check_folds(const Feed& feed, ProblemBuilder& builder, const Folds& folds,
                 const ModelSpec& spec, Metric metric) {
  const bool needs_all = metric == Metric::auc;
  if (spec.likelihood.power() == 0 || builder.design().history() != nullptr ||
      !(spec.intercept || needs_all))
    return;
  const size_t least = needs_all ? folds.count : 2;
  Outcomes outcomes(*feed.catalog(), builder.targets(), folds, spec.likelihood.family);
  const auto add = [&](const data::Batch& batch) { outcomes.add(batch); };
  const int64_t rows = std::min(check_rows, feed.catalog()->rows());
  builder.passes().visit(scattered_sample(feed.catalog(), rows, check_runs, folds.seed), rows, add);
  if (outcomes.lack(least) && rows < feed.catalog()->rows())
    builder.passes().visit_as_pass("checking the folds", add);
  const std::optional<std::string> lack = outcomes.lack(least);
  if (!lack) return;
  throw input_error(
      "{}, {}; try {}", *lack,
      needs_all ? "and an AUC needs both classes in each" : "so a fit to the others has no optimum",
      folds.kind == FoldKind::random ? "another [[seed]] or [[folds]], or leave out what is so rare"
                                     : "[[fold_by=random]]");
}

}  // namespace glmfeed::trainer
