#include "report/search_summary.hpp"
#include "trainer/query/folds.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/units.hpp"

namespace glmfeed::report {
namespace {

constexpr size_t most_trials_shown = 60;
constexpr size_t most_reasons_shown = 10;

bool varies_l1_ratio(const trainer::Search& search) {
  return std::ranges::adjacent_find(search.trials, std::not_equal_to{},
                                    &trainer::Trial::l1_ratio) != search.trials.end();
}

// The parameters that are searched beside alpha, such as "l1_ratio 0.5, power 1.2".
std::string path_label(const trainer::Search& search, const trainer::Trial& trial) {
  std::vector<std::string> parts;
  if (varies_l1_ratio(search)) parts.push_back(fmt::format("l1_ratio {:g}", trial.l1_ratio));
  for (const trainer::Parameter& parameter : trial.parameters) {
    parts.push_back(fmt::format("{} {}", parameter.name, parameter.text()));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string verdict_on(const trainer::Search& search, const trainer::Trial& trial,
                       const trainer::Trial* best) {
  if (search.chosen == trial.number) return "chosen";
  if (best != nullptr && best->number == trial.number) return "best";
  return trial.status == trainer::TrialStatus::done ? "" : std::string(name_of(trial.status));
}

// The chosen trial and the best ones, in the order of their numbers.
std::vector<trainer::Trial> trials_to_show(const trainer::Search& search) {
  std::vector<trainer::Trial> shown = search.trials;
  std::ranges::stable_sort(shown, {}, [&](const trainer::Trial& trial) {
    return std::pair(search.chosen != trial.number,
                     trial.status == trainer::TrialStatus::done
                         ? trainer::loss_sign(search.metric) * trial.score()
                         : HUGE_VAL);
  });
  shown.resize(std::min(shown.size(), most_trials_shown));
  std::ranges::sort(shown, {}, &trainer::Trial::number);
  return shown;
}

// Whether the best alpha is the smallest of its path, and the score has not yet levelled off there.
bool still_gains_at_end(const trainer::Search& search, const trainer::Trial& best) {
  const trainer::Trial* neighbour = nullptr;
  for (const trainer::Trial& trial : search.trials) {
    if (!trial.shares_path(best) || trial.number == best.number) continue;
    if (!(trial.alpha > best.alpha)) return false;
    if (neighbour == nullptr || trial.alpha < neighbour->alpha) neighbour = &trial;
  }
  return best.alpha > 0 && neighbour != nullptr &&
         std::abs(neighbour->score() - best.score()) > 1e-4 * std::abs(best.score());
}

}  // namespace

std::string metric_label(const trainer::Search& search) {
  return fmt::format("held-out {}{}", name_of(search.metric),
                     search.scored_shape && search.metric != trainer::Metric::accuracy
                         ? fmt::format(" (at a power or theta of {:g})", *search.scored_shape)
                         : "");
}

std::string search_plan(const trainer::Search& search) {
  const bool is_column =
      from_name<trainer::FoldKind>(search.fold_by).value_or(trainer::FoldKind::group) ==
      trainer::FoldKind::group;
  return fmt::format("searching {} by {}, on {} folds{}", counted(search.own_size(), "setting"),
                     metric_label(search),
                     is_column ? "the" : fmt::format("{} {}", search.folds, search.fold_by),
                     is_column ? " of " + search.fold_by : "");
}

TextTable trial_rows(const trainer::Search& search, std::span<const trainer::Trial> trials) {
  const bool has_ratios = varies_l1_ratio(search);
  const trainer::Trial* best = search.choose(trainer::Pick::best);
  TextTable table{{"trial", "alpha"}};
  if (has_ratios) table[0].emplace_back("l1_ratio");
  for (size_t i = 0; !trials.empty() && i < trials[0].parameters.size(); ++i) {
    table[0].push_back(trials[0].parameters[i].name);
  }
  table[0].insert(table[0].end(), {std::string(name_of(search.metric)), "std error", "non-zero",
                                   "passes", "time", ""});
  for (const trainer::Trial& trial : trials) {
    auto& row =
        table.emplace_back(std::vector{std::to_string(trial.number), number_text(trial.alpha, 4)});
    if (has_ratios) row.push_back(number_text(trial.l1_ratio, 4));
    for (const trainer::Parameter& parameter : trial.parameters)
      row.push_back(printable(parameter.text(), 40));
    const trainer::FoldSpread spread(trial.fold_scores);
    row.insert(row.end(),
               {number_text(spread.mean, 7), number_text(spread.std_error, 2),
                trial.status == trainer::TrialStatus::done ? format_count(trial.nonzero) : "-",
                std::to_string(trial.progress.size()),
                trial.seconds > 0 ? format_duration(trial.seconds) : "-",
                verdict_on(search, trial, best)});
  }
  return table;
}

std::string search_summary(const trainer::Search& search) {
  const std::vector<trainer::Trial> shown = trials_to_show(search);
  std::string text = aligned(trial_rows(search, shown));
  if (shown.size() < search.trials.size()) {
    text += fmt::format("({} worse trials are in the file)\n", search.trials.size() - shown.size());
  }
  if (const trainer::Trial* chosen = search.chosen_trial()) {
    const std::string others = path_label(search, *chosen);
    text +=
        fmt::format("\nchosen{}: alpha {:g}{}{}, with {} {:.7g}\n",
                    chosen->output_scores.empty() ? "" : " for all outputs together", chosen->alpha,
                    others.empty() ? "" : ", ", others, metric_label(search), chosen->score());
  }
  return text + "\n";
}

std::vector<std::string> search_warnings(const trainer::Search& search,
                                         std::optional<double> target_score) {
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, std::vector<int64_t>>> failures;  // By reason.
  for (const trainer::Trial& trial : search.trials) {
    if (trial.status != trainer::TrialStatus::failed) continue;
    auto same = std::ranges::find(failures, trial.reason, &decltype(failures)::value_type::first);
    (same == failures.end() ? failures.emplace_back(trial.reason, std::vector<int64_t>()) : *same)
        .second.push_back(trial.number);
  }
  for (size_t k = 0; k < std::min(failures.size(), most_reasons_shown); ++k) {
    const std::vector<int64_t>& numbers = failures[k].second;
    warnings.push_back(fmt::format(
        "trial{} {} failed: {}", numbers.size() > 1 ? "s" : "",
        some_of(std::ssize(numbers), 5, [&](int64_t i) { return std::to_string(numbers[i]); }),
        printable(failures[k].first, 1000)));
  }
  if (failures.size() > most_reasons_shown)
    warnings.emplace_back("the file tells why others failed");
  if (!search.chosen || search.has_reached(target_score)) return warnings;
  if (target_score) {
    warnings.push_back(fmt::format("no trial reached [[target_score={:g}]]", *target_score));
  }
  if (still_gains_at_end(search, *search.choose(trainer::Pick::best))) {
    warnings.emplace_back(
        "the best alpha is the smallest that was tried; see whether a smaller does better");
  }
  return warnings;
}

}  // namespace glmfeed::report
