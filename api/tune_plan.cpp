#include "api/tune_plan.hpp"

#include "api/field_table.hpp"
#include "api/grid.hpp"
#include "api/identity.hpp"
#include "api/search_store.hpp"
#include "api/syntax.hpp"

namespace glmfeed::api {
namespace {

bool is_shard_file(const std::string& path) { return path.ends_with(".json"); }

double take_parameter(std::vector<trainer::Parameter>& parameters, std::string_view name,
                      double otherwise) {
  const auto found = std::ranges::find(parameters, name, &trainer::Parameter::name);
  if (found == parameters.end()) return otherwise;
  const double value = std::get<double>(found->value);
  parameters.erase(found);
  return value;
}

void refuse_unsearchable(const TuneSpec& spec, const trainer::FitOptions& fit, const Texts& grid) {
  if (fit.validation || spec.target_loss) {
    throw input_error(
        "tune takes no {}, since its folds judge the fits; see [[prune]] and [[target_score]]",
        fit.validation ? "[[validation]]" : "[[target_loss]]");
  }
  if (!spec.output_penalties.empty())
    throw input_error("tune takes no [[output_penalties]]; [[per_unit]] chooses them");
  if (!spec.per_unit) return;
  refuse_with_output_penalties(fit, "[[per_unit]]");
  const std::ptrdiff_t penalties =
      (has_axis(grid, "alpha") ? 1 : 0) + (has_axis(grid, "l1_ratio") ? 1 : 0);
  if (std::ssize(grid) == penalties && !spec.prune) return;
  throw input_error(
      "[[per_unit]] chooses alpha and [[grid.l1_ratio]] for each output, and takes no {}",
      spec.prune ? "[[prune]]" : "[[grid]] of anything else");
}

// Adds a path of alphas if there is nothing else to search, or if a lasso would have no strength.
Texts whole_grid(const TuneSpec& spec) {
  Texts grid = spec.grid;
  const bool has_lasso = has_axis(grid, "l1_ratio") || spec.l1_ratio > 0.0 || spec.group_lasso;
  if (!has_axis(grid, "alpha") && !spec.alpha && (grid.empty() || has_lasso))
    grid.emplace_back("alpha=auto");
  return grid;
}

trainer::FoldKind fold_kind(const TuneSpec& spec) {
  const std::string name = spec.fold_by.value_or(spec.spikes ? "block" : "random");
  const trainer::FoldKind kind =
      from_name<trainer::FoldKind>(name).value_or(trainer::FoldKind::group);
  if (kind == trainer::FoldKind::stratified && spec.spikes)
    throw input_error("[[fold_by=stratified]] would part a bin from its history; use [[=block]]");
  return kind;
}

FitPlan plan_trial(const TuneSpec& spec, const Setting& setting) {
  FitSpec own = static_cast<const FitSpec&>(spec);
  const FieldList fields = fields_of(own);
  for (const auto& [name, value] : setting.values) find_field(fields, name)->set(value);
  FitPlan plan = plan_fit(own);
  if (fold_kind(spec) != trainer::FoldKind::group) return plan;
  data::Dataset& dataset = plan.feed.dataset;
  dataset.group = spec.fold_by.value_or("");
  if (dataset.group.empty())
    throw input_error("[[fold_by]] needs random, stratified, block, forward or a column");
  std::erase(dataset.excluded, dataset.group);  // It is no feature in any case.
  return plan;
}

void describe_trial(trainer::Candidate& candidate, Setting setting) {
  trainer::Trial& trial = candidate.trial;
  const trainer::ModelSpec& spec = candidate.fit.spec;
  trial.alpha = take_parameter(setting.parameters, "alpha",
                               setting.path_place || !candidate.is_valid() ? NAN : spec.alpha);
  trial.l1_ratio = take_parameter(setting.parameters, "l1_ratio", spec.l1_ratio);
  trial.parameters = std::move(setting.parameters);
}

trainer::TuneOptions tune_options(const TuneSpec& spec) {
  trainer::TuneOptions options;
  options.fold_kind = fold_kind(spec);
  options.folds = spec.folds;
  options.metric = syntax::chosen<trainer::Metric>(spec.metric);
  options.pick = syntax::chosen<trainer::Pick>(spec.pick).value();
  options.is_per_output = spec.per_unit;
  options.prunes = spec.prune;
  options.target_score = spec.target_score;
  options.trials_at_once = spec.trials_at_once.value_or(trainer::max_trials);
  options.shard = syntax::parse_shard(spec.shard.value_or("0/1")).value();
  return options;
}

TunePlan plan_search(TuneSpec& spec) {
  const TuneSpec whole = completed(spec);
  const FieldList fields = fields_of(spec);
  TunePlan plan{.options = tune_options(whole), .is_shard = spec.shard.has_value()};
  std::vector<trainer::Candidate>& candidates = plan.options.candidates;
  const Texts grid = whole_grid(spec);
  std::optional<FitPlan> first;
  for (Setting& setting : make_settings(grid, fields, spec.trials, whole.seed.value())) {
    trainer::Candidate& candidate = candidates.emplace_back();
    candidate.path_place = setting.path_place;
    try {
      const FitPlan trial = plan_trial(spec, setting);
      candidate.dataset = trial.feed.dataset;
      candidate.fit = trial.options;
      if (!first) first = trial;
    } catch (const Error& error) {
      candidate.trial = {.status = trainer::TrialStatus::failed, .reason = error.what()};
    }
    describe_trial(candidate, std::move(setting));
    candidate.trial.number = std::ssize(candidates) - 1;
  }
  if (!first) throw input_error("{}", candidates[0].trial.reason);
  refuse_unsearchable(spec, first->options, grid);
  plan.fit = *first;
  plan.fit.feed.dataset = trainer::first_dataset(plan.options);
  plan.fit.feed.options.resumes |= plan.is_shard;
  plan.fit.feed.options.use = trainer::DataUse::saved;
  plan.search = trainer::begin_search(plan.options);
  plan.search.data = spec.data;
  plan.search.flags = saved_flags(fields);
  return plan;
}

// A merge that is told none of the search's settings takes them from the shards.
void adopt_settings(const trainer::Search& merged, TuneSpec& spec) {
  if (spec.data.empty()) spec.data = merged.data;
  const FieldList fields = fields_of(spec);
  const auto is_setting = [](const Field& f) { return f.affects(Effect::search) && f.is_given(); };
  if (std::ranges::any_of(fields, is_setting)) return;
  TuneSpec saved = read_saved_flags(merged.flags);
  for (const Field& theirs : fields_of(saved)) {
    const Field& own = *find_field(fields, theirs.name);
    if (own.is_given()) continue;
    for (const std::string& text : theirs.texts()) own.set(text);
  }
}

}  // namespace

TunePlan plan_tune(TuneSpec spec) {
  check_fields(fields_of(spec));
  if (spec.shard && !spec.output) throw input_error("[[shard]] needs [[output]], for its trials");
  if (!spec.merge) return plan_search(spec);
  Texts shard_paths;
  std::ranges::copy_if(spec.data, std::back_inserter(shard_paths), is_shard_file);
  std::erase_if(spec.data, is_shard_file);
  if (shard_paths.empty())
    throw input_error("[[merge]] needs the .json files that [[shard]] wrote");
  trainer::Search merged = merge_shards(shard_paths);
  adopt_settings(merged, spec);
  TunePlan plan = plan_search(spec);
  if (const Text field = first_difference(plan.search.flags, merged.flags, Effect::search)) {
    throw input_error("[[merge]]: the shards ran with another {}; leave out the search's settings",
                      *field);
  }
  if (plan.search.size != merged.size)
    throw input_error("[[merge]]: the shards' trials are not those of their settings");
  merged.pick = plan.search.pick;
  plan.search = std::move(merged);
  plan.shard_paths = std::move(shard_paths);
  return plan;
}

}  // namespace glmfeed::api
