#include "trainer/tune/fold_statistics.hpp"

#include "trainer/tune/strata.hpp"

namespace glmfeed::trainer {
namespace {

// With more groups than this, chance balances the folds well enough.
constexpr size_t max_listed_groups = 20'000;

// The largest group first, each to the fold that has the fewest rows, as scikit-learn's GroupKFold.
void assign_groups(const std::map<double, int64_t>& sizes, Folds& folds) {
  std::vector<std::pair<int64_t, size_t>> by_size;
  for (const auto& [group, rows] : sizes) {
    by_size.emplace_back(rows, folds.groups.size());
    folds.groups.push_back(group);
  }
  std::ranges::sort(by_size, std::greater{});
  folds.group_folds.resize(sizes.size());
  std::vector<int64_t> loads(folds.count);
  for (const auto& [rows, position] : by_size) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += rows;
    folds.group_folds[position] = static_cast<int32_t>(lightest - loads.begin());
  }
}

void fold_groups(Passes& passes, const TuneOptions& options, const std::string& name,
                 Folds& folds) {
  std::map<double, int64_t> sizes;
  passes.visit_as_pass("counting the groups", [&](const data::Batch& batch) {
    const int tensor = data::find_tensor(batch.schema, data::groups_name);
    if (tensor < 0) throw run_error("a producer left out the column of [[fold_by]]");
    for (const data::Block& block : batch.blocks) {
      if (sizes.size() > max_listed_groups) return;
      data::for_each_stored(block.tensors[tensor],
                            [&](int64_t /*column*/, double group) { ++sizes[group]; });
    }
  });
  const int64_t groups = std::ssize(sizes);
  if (groups < options.folds.value_or(2)) {
    throw input_error("[[fold_by={}]]: {} folds need as many groups, and there {}", name,
                      options.folds.value_or(2),
                      groups == 1 ? "is 1" : fmt::format("are {}", groups));
  }
  folds.count = static_cast<int32_t>(std::min<int64_t>(folds.count, groups));
  if (sizes.size() <= max_listed_groups) assign_groups(sizes, folds);
}

// Powers between 1 and 2 give a target of 0 a probability, which the Gaussian's density cannot be
// weighed against. If some target is negative, such powers fail anyway and nothing is compared.
void check_gaussian_is_comparable(Passes& passes, const TuneOptions& options) {
  const auto has_mass_at_zero = [](const Candidate& candidate) {
    const double power = candidate.fit.spec.likelihood.power();
    return candidate.is_valid() && power > 1 && power < 2;
  };
  if (std::ranges::none_of(options.candidates, has_mass_at_zero)) return;
  double least = HUGE_VAL;
  passes.visit_as_pass("looking for targets of 0", [&](const data::Batch& batch) {
    for (const data::Block& block : batch.blocks) {
      data::for_each_stored(*design::BlockView(batch.schema, block).y,
                            [&](int64_t /*column*/, double y) { least = std::min(least, y); });
    }
  });
  if (least != 0) return;
  throw input_error(
      "some targets are exactly 0, which is impossible under a power of 0 but not under one "
      "between 1 and 2; [[metric=deviance]] compares only the means");
}

}  // namespace

FoldStatistics::FoldStatistics(ProblemBuilder& builder, const TuneOptions& options,
                               const std::set<double>& powers, Search& search)
    : catalog_(builder.catalog()) {
  const FitOptions& fit = builder.options();
  Folds folds{options.fold_kind, static_cast<int32_t>(search.folds), fit.seed};
  if (folds.kind == FoldKind::group) fold_groups(builder.passes(), options, search.fold_by, folds);
  if (folds.kind == FoldKind::stratified) stratify(builder.passes(), folds);
  if (folds.kind == FoldKind::forward) ++folds.count;
  if (catalog_.rows() < folds.count) {
    throw input_error("[[folds={}]]: the data has only {} rows", folds.held_out(), catalog_.rows());
  }
  // A bin's history holds its neighbours' targets, so neighbours stay together.
  if (const auto& spikes = builder.feed().dataset().spikes) {
    folds.grain = std::clamp<int64_t>(catalog_.rows() / (8 * int64_t{folds.count}), 1,
                                      std::max<int64_t>(1000, 20 * spikes->lead_bins));
  }
  search.folds = folds.held_out();
  check_folds(builder, folds, search.metric);
  folds_ = std::make_shared<Folds>(std::move(folds));
  if (search.metric == Metric::log_loss && !fit.spec.likelihood.is_discrete()) {
    if (folds_->kind == FoldKind::forward)
      throw input_error(
          "[[fold_by=forward]] has no log-loss for this family; use [[metric=deviance]]");
    if (powers.contains(0)) check_gaussian_is_comparable(builder.passes(), options);
    for (const double power : powers) {
      likelihoods_.try_emplace(power, power, folds_->count, count_targets(catalog_.manifest()));
    }
  }
  tally_targets(builder, search);
}

void FoldStatistics::tally_targets(ProblemBuilder& builder, const Search& search) {
  const FitOptions& fit = builder.options();
  const data::Manifest& manifest = catalog_.manifest();
  Likelihood likelihood = fit.spec.likelihood;
  likelihood.shape = search.scored_shape.value_or(likelihood.shape);
  if (search.metric >= Metric::pseudo_r2 || manifest.is_recording()) {
    std::vector<Coding> codings = builder.targets().codings();
    codings.resize(count_targets(manifest));
    scorers_.assign(folds_->count, Scorer(likelihood, codings));
  }
  const bool has_counts = likelihood.is_discrete() && !likelihood.has_classes();
  if (fit.estimates_theta || (search.metric == Metric::log_loss && has_counts)) {
    histograms_.resize(folds_->count);
  }
  if (scorers_.empty() && histograms_.empty() && likelihoods_.empty()) return;
  builder.passes().visit_as_pass("counting each fold's targets", [&](const data::Batch& batch) {
    const auto parts = split(batch);
    for (size_t fold = 0; fold < scorers_.size(); ++fold) scorers_[fold].add(*parts[fold]);
    for (size_t fold = 0; fold < histograms_.size(); ++fold) histograms_[fold].add(*parts[fold]);
    for (auto& [power, own] : likelihoods_) {
      for (int32_t fold = 0; fold < folds_->count; ++fold) own.add(*parts[fold], fold);
    }
  });
  // Counting asks every scorer, as each must be told that a pass has ended.
  while (std::ranges::count_if(scorers_, &Scorer::wants_another_pass) > 0) {
    builder.passes().visit_as_pass("fitting each fold's null model", [&](const data::Batch& batch) {
      const auto parts = split(batch);
      for (size_t fold = 0; fold < scorers_.size(); ++fold) scorers_[fold].add(*parts[fold]);
    });
  }
}

Batches FoldStatistics::split(const data::Batch& batch) const {
  const std::vector<FoldRun> runs = fold_runs(batch, *folds_, catalog_);
  Batches parts(folds_->count);
  for (int32_t fold = 0; fold < folds_->count; ++fold) {
    parts[fold] = rows_in(batch, runs, FoldChoice::only(fold), catalog_.manifest().basis.lags);
  }
  return parts;
}

Histogram FoldStatistics::histogram(FoldChoice rows) const {
  Histogram sum;
  for (int32_t fold = 0; fold < std::ssize(histograms_); ++fold) {
    if (rows.takes(fold)) sum.add(histograms_[fold]);
  }
  return sum;
}

bool FoldStatistics::fires(int64_t target, FoldChoice rows) const {
  for (int32_t fold = 0; fold < folds_->count; ++fold) {
    if (rows.takes(fold) && scorers_[fold].scores(target, 0).mean > 0) return true;
  }
  return false;
}

}  // namespace glmfeed::trainer
