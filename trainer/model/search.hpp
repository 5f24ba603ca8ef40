// The record of a cross-validated search, and which of its trials is the one to take.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.hpp"

namespace glmfeed::trainer {

constexpr int64_t max_trials = 10'000;

enum class Metric { deviance, log_loss, accuracy, auc, pseudo_r2, mcfadden };

constexpr std::array<std::string_view, 6> names_of(Metric /*tag*/) {
  return {"deviance", "log-loss", "accuracy", "auc", "pseudo-r2", "mcfadden"};
}

constexpr bool is_loss(Metric metric) { return metric <= Metric::log_loss; }

// A score times this sign is better the smaller it is.
constexpr double loss_sign(Metric metric) { return is_loss(metric) ? 1 : -1; }

enum class Pick { best, one_se };

constexpr std::array<std::string_view, 2> names_of(Pick /*tag*/) { return {"best", "one-se"}; }

enum class TrialStatus { done, failed, pruned, skipped };

constexpr std::array<std::string_view, 4> names_of(TrialStatus /*tag*/) {
  return {"done", "failed", "pruned", "skipped"};
}

struct Parameter {
  std::string name;  // With underscores, as in the model file.
  std::variant<double, std::string> value;

  [[nodiscard]] std::string text() const;
  bool operator==(const Parameter&) const = default;
};

// The mean of some folds' scores, and its standard error. NaN ones are left out.
struct FoldSpread {
  explicit FoldSpread(std::span<const double> scores);

  double mean = NAN;
  double std_error = NAN;
};

struct Trial {
  struct Step {
    double objective = 0;  // The mean over the folds.
    Seconds seconds = 0;   // From the trial's start.
  };

  int64_t number = 0;
  double alpha = 0;  // NaN for one of a path that was never laid out.
  double l1_ratio = 0;
  std::vector<Parameter> parameters;  // The others that are searched.
  TrialStatus status = TrialStatus::skipped;
  std::string reason;                              // Unless it is done.
  std::vector<double> fold_scores;                 // For a pruned trial, the latest.
  std::vector<std::vector<double>> output_scores;  // By target and fold, to choose for each.
  std::vector<Step> progress;                      // For each pass that it shared.
  Seconds seconds = 0;
  // For its fit to all rows: how many coefficients are not 0, and the largest by their positions.
  int64_t nonzero = 0;
  std::vector<std::pair<int64_t, double>> coefficients;

  [[nodiscard]] double score() const { return FoldSpread(fold_scores).mean; }
  // Whether both lie on one path, and so differ only in alpha.
  [[nodiscard]] bool shares_path(const Trial& other) const {
    return l1_ratio == other.l1_ratio && parameters == other.parameters;
  }
};

struct SearchShard {
  int64_t index = 0;
  int64_t count = 1;

  bool operator==(const SearchShard&) const = default;
};

// In format 1, `data_digest` covers only samples of large files.
constexpr int search_format_version = 2;

struct Search {
  Metric metric = Metric::deviance;
  std::optional<double> scored_shape;  // The one power or theta at which all trials are scored.
  int64_t folds = 5;
  std::string fold_by;
  Pick pick = Pick::best;
  int64_t size = 0;           // The trials of all shards.
  std::vector<Trial> trials;  // By number.
  std::optional<int64_t> chosen;
  int64_t passes = 0;
  // What tells one search from another.
  std::vector<std::string> data;
  std::string data_digest;
  std::vector<std::string> flags;
  SearchShard shard;
  int format_version = search_format_version;  // That of the file it was read from.

  [[nodiscard]] const Trial* find(int64_t number) const;
  [[nodiscard]] const Trial* chosen_trial() const { return chosen ? find(*chosen) : nullptr; }
  void add(Trial trial);
  // The number of trials in its shard.
  [[nodiscard]] int64_t own_size() const {
    return (size - shard.index + shard.count - 1) / shard.count;
  }
  // Whether the trial is of its shard, and not yet added.
  [[nodiscard]] bool lacks(const Trial& trial) const {
    return trial.number % shard.count == shard.index && find(trial.number) == nullptr;
  }
  [[nodiscard]] bool has_reached(std::optional<double> score) const;
  // Picks one of the trials that are done, or null. With a target, it uses that output's own
  // scores.
  [[nodiscard]] const Trial* choose(Pick how, std::optional<int64_t> target = {}) const;
};

// The file of a search that is unfinished, or one shard of a whole.
std::string to_json(const Search& search);
// Throws an input error that names the file.
Search load_search(const std::string& path);

}  // namespace glmfeed::trainer
