#include "cli/tune_flags.hpp"

#include "cli/grid.hpp"
#include "cli/search_store.hpp"

namespace glmfeed::cli {
namespace {

// Both 0/N to N-1/N and 1/N to N/N name all shards.
std::optional<trainer::SearchShard> parse_shard(const std::string& text) {
  const size_t slash = text.find('/');
  const int64_t index = parse_count(text.substr(0, slash)).value_or(-1);
  const int64_t count =
      slash == std::string::npos ? 0 : parse_count(text.substr(slash + 1)).value_or(0);
  if (index < 0 || index > count || count < 1 || count > trainer::max_trials) return std::nullopt;
  return trainer::SearchShard{index % count, count};
}

bool is_shard_file(const std::string& path) { return path.ends_with(".json"); }

double take_parameter(std::vector<trainer::Parameter>& parameters, std::string_view name,
                      double otherwise) {
  const auto found = std::ranges::find(parameters, name, &trainer::Parameter::name);
  if (found == parameters.end()) return otherwise;
  const double value = std::get<double>(found->value);
  parameters.erase(found);
  return value;
}

void refuse_unsearchable(const trainer::FitOptions& fit, const trainer::TuneOptions& tune,
                         const std::vector<std::string>& grid) {
  if (fit.validation || fit.stochastic.target_loss) {
    throw input_error(
        "tune takes no {}, since its folds judge the fits; see --prune and --target-score",
        fit.validation ? "--validation" : "--target-loss");
  }
  if (!fit.output_penalties.empty()) {
    throw input_error("tune takes no --output-penalties; --per-unit chooses them");
  }
  if (!tune.is_per_output) return;
  refuse_with_output_penalties(fit, "--per-unit");
  const std::ptrdiff_t penalties =
      (has_axis(grid, "alpha") ? 1 : 0) + (has_axis(grid, "l1-ratio") ? 1 : 0);
  if (std::ssize(grid) == penalties && !tune.prunes) return;
  throw input_error("--per-unit chooses alpha and l1-ratio for each output, and takes no {}",
                    tune.prunes ? "--prune" : "--grid of anything else");
}

}  // namespace

TuneFlags::TuneFlags(const Flags& command) : fit_(command) {
  Flags flags = command.group("Search");
  flags.list("--grid", "NAME=VALUES", grid_,
             fmt::format("V1,V2,... or LOW..HIGH[:log][:N], of {} (default: alpha=auto:20)",
                         fmt::join(axis_names(), ", ")));
  flags.count("--trials", draws_, 1, trainer::max_trials,
              "Draw N settings from the grid at random");
  flags.count("--folds", tune_.folds, 2, trainer::max_folds, "(default 5)");
  flags.text(
      "--fold-by", "random|block|COL", fold_by_,
      "Rows at random (default), in runs (default for spikes), or by their value in a column");
  flags.choice<trainer::Metric>("--metric", tune_.metric,
                                "Default deviance, or log-loss if the power or theta varies");
  flags.choice<trainer::Pick>("--pick", tune_.pick,
                              "The best, or the simplest within a standard error");
  flags.flag("--per-unit", tune_.is_per_output, "Choose a penalty for each unit or other output");
  flags.flag("--prune", tune_.prunes, "Stop hopeless trials early");
  flags.real("--target-score", "S", tune_.target_score, "End once a trial scores this well", "",
             [](double /*score*/) { return true; });
  Flags sharing = command.group("Sharing the work");
  sharing.count("--trials-at-once", tune_.trials_at_once, 1, trainer::max_trials,
                "(default: as many as fit in a quarter of the memory)");
  const Flag shard =
      sharing.parsed("--shard", "I/N", shard_, "Run a share, and write its trials to -o",
                     "I/N, such as 0/4", parse_shard);
  sharing.flag("--merge", merges_, "Join the shards' .json files among DATA, and fit the best")
      .excludes(shard);
}

// One reading of a command line.
class TuneArguments {
 public:
  // A later flag overrides an earlier one.
  explicit TuneArguments(const std::vector<std::string>& arguments) {
    line_.parse(arguments);
    std::vector<std::string>& paths = flags_.fit_.dataset().paths;
    if (!flags_.merges_) return;
    std::ranges::copy_if(paths, std::back_inserter(shard_paths_), is_shard_file);
    std::erase_if(paths, is_shard_file);
    if (shard_paths_.empty()) throw input_error("--merge needs the .json files that --shard wrote");
  }

  [[nodiscard]] const std::vector<std::string>& shard_paths() const { return shard_paths_; }
  [[nodiscard]] const std::vector<std::string>& data() { return flags_.fit_.dataset().paths; }
  [[nodiscard]] std::vector<std::string> settings() const { return flags_.fit_.settings(); }

  TuneCommand resolve(const std::vector<std::string>& arguments) {
    TuneCommand command{
        .tune = flags_.tune_, .is_shard = flags_.shard_.has_value(), .shard_paths = shard_paths_};
    trainer::TuneOptions& tune = command.tune;
    tune.shard = flags_.shard_.value_or(trainer::SearchShard{});
    const std::vector<std::string> grid = whole_grid();
    std::optional<FitCommand> first;
    for (Setting& setting : make_settings(grid, flags_.draws_, flags_.fit_.seed())) {
      std::vector<std::string> own = arguments;
      own.insert(std::ranges::find(own, "--"), setting.flags.begin(), setting.flags.end());
      trainer::Candidate& candidate =
          tune.candidates.emplace_back(trainer::Candidate{.path_place = setting.path_place});
      try {
        const FitCommand fit = TuneArguments(own).resolve_fit();
        std::tie(candidate.dataset, candidate.fit) = std::tie(fit.session.dataset, fit.fit);
        if (!first) first = fit;
      } catch (const Error& error) {
        candidate.trial = {.status = trainer::TrialStatus::failed, .reason = error.what()};
      }
      describe(candidate, std::move(setting));
      candidate.trial.number = std::ssize(tune.candidates) - 1;
    }
    if (!first) throw input_error("{}", tune.candidates[0].trial.reason);
    refuse_unsearchable(first->fit, tune, grid);
    tune.fold_kind = fold_kind(first->session.dataset);
    command.fit = *first;
    command.fit.session.feed.resumes |= command.is_shard;
    command.fit.session.dataset = trainer::first_dataset(tune);
    command.search = trainer::begin_search(tune);
    command.search.data = data();
    command.search.flags = settings();
    return command;
  }

 private:
  // Without an alpha, a lasso would be none.
  [[nodiscard]] std::vector<std::string> whole_grid() const {
    std::vector<std::string> grid = flags_.grid_;
    const auto is_alpha = [](const std::string& flag) { return flag.starts_with("--alpha="); };
    if (!has_axis(grid, "alpha") && std::ranges::none_of(settings(), is_alpha) &&
        (grid.empty() || has_axis(grid, "l1-ratio") || flags_.fit_.has_lasso())) {
      grid.emplace_back("alpha=auto");
    }
    return grid;
  }

  static void describe(trainer::Candidate& candidate, Setting setting) {
    trainer::Trial& trial = candidate.trial;
    const trainer::ModelSpec& spec = candidate.fit.spec;
    trial.alpha = take_parameter(setting.parameters, "alpha",
                                 setting.path_place || !candidate.is_valid() ? NAN : spec.alpha);
    trial.l1_ratio = take_parameter(setting.parameters, "l1_ratio", spec.l1_ratio);
    trial.parameters = std::move(setting.parameters);
  }

  [[nodiscard]] trainer::FoldKind fold_kind(const data::Dataset& dataset) const {
    const std::string name = flags_.fold_by_.value_or(dataset.spikes ? "block" : "random");
    return name == "random"  ? trainer::FoldKind::random
           : name == "block" ? trainer::FoldKind::block
                             : trainer::FoldKind::group;
  }

  FitCommand resolve_fit() {
    FitCommand fit = flags_.fit_.resolve();
    data::Dataset& dataset = fit.session.dataset;
    if (fold_kind(dataset) != trainer::FoldKind::group) return fit;
    dataset.group = flags_.fold_by_.value_or("");
    if (dataset.group.empty()) throw input_error("--fold-by needs random, block or a column");
    std::erase(dataset.excluded, dataset.group);  // It is no feature in any case.
    return fit;
  }

  CommandLine line_{"", ""};
  TuneFlags flags_{line_.add_command("tune", "", "")};
  std::vector<std::string> shard_paths_;
};

TuneCommand resolve_tune(std::vector<std::string> arguments) {
  TuneArguments given(arguments);
  if (given.shard_paths().empty()) return given.resolve(arguments);
  // What a merge is not told, it takes from the shards.
  trainer::Search merged = merge_shards(given.shard_paths());
  if (!first_difference(given.settings(), {})) {
    arguments.insert(arguments.begin() + 1, merged.flags.begin(), merged.flags.end());
  }
  if (given.data().empty())
    arguments.insert(arguments.begin() + 1, merged.data.begin(), merged.data.end());
  TuneCommand command = TuneArguments(arguments).resolve(arguments);
  if (const auto flag = first_difference(command.search.flags, merged.flags)) {
    throw input_error("--merge: the shards ran with another {}; leave out the search's flags",
                      *flag);
  }
  if (command.search.size != merged.size) {
    throw input_error("--merge: the shards' trials are not those of their flags");
  }
  merged.pick = command.search.pick;
  command.search = std::move(merged);
  return command;
}

}  // namespace glmfeed::cli
