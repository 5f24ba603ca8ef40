// The part of a page that shows a search.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/html/pages.hpp"
#include "report/search_summary.hpp"

namespace glmfeed::report {
namespace {

// A trial's alpha, l1_ratio and other parameters. A `dimension` is a position in this list.
std::vector<trainer::Parameter> settings_of(const trainer::Trial& trial) {
  std::vector<trainer::Parameter> settings{{"alpha", trial.alpha}, {"l1_ratio", trial.l1_ratio}};
  settings.insert(settings.end(), trial.parameters.begin(), trial.parameters.end());
  return settings;
}

// 0 for a setting that is no number.
double number_at(const trainer::Trial& trial, size_t dimension) {
  const auto value = settings_of(trial).at(dimension).value;
  return std::holds_alternative<double>(value) ? std::get<double>(value) : 0;
}

// The x axis for one setting. If it is logarithmic, 0 is drawn at a tenth of the least other value.
class Abscissa {
 public:
  Abscissa(const std::vector<trainer::Trial>& trials, size_t dimension)
      : name(settings_of(trials[0]).at(dimension).name), dimension_(dimension) {
    double most = 0;
    for (const trainer::Trial& trial : trials) {
      const double value = number_at(trial, dimension);
      most = std::max(most, value);
      has_zero_ = has_zero_ || value <= 0;
      if (value > 0) least_ = std::min(least_, value);
    }
    is_logarithmic_ = most > 20 * least_;
  }

  [[nodiscard]] double of(const trainer::Trial& trial) const {
    const double value = number_at(trial, dimension_);
    return is_logarithmic_ ? std::max(value, least_ / 10) : value;
  }

  [[nodiscard]] CurvePlot plot(std::string title, std::string note, std::string y_label) const {
    return {.title = std::move(title),
            .note = std::move(note),
            .x_label = name + (is_logarithmic_ && has_zero_ ? " (the first point is 0)" : ""),
            .y_label = std::move(y_label),
            .shows_zero = false,
            .has_logarithmic_x = is_logarithmic_,
            .has_dots = true};
  }

  std::string name;

 private:
  size_t dimension_;
  double least_ = HUGE_VAL;
  bool has_zero_ = false;
  bool is_logarithmic_ = false;
};

// For each trial, its settings that vary among the trials, apart from one dimension.
std::vector<std::string> other_settings(const std::vector<trainer::Trial>& trials,
                                        size_t left_out) {
  std::vector<std::string> labels(trials.size());
  for (size_t i = 0; i < settings_of(trials.at(0)).size(); ++i) {
    const auto setting = [i](const trainer::Trial& trial) { return settings_of(trial).at(i); };
    const bool varies =
        std::ranges::adjacent_find(trials, std::not_equal_to{}, setting) != trials.end();
    for (size_t t = 0; varies && i != left_out && t < trials.size(); ++t)
      labels[t] +=
          (labels[t].empty() ? setting(trials[t]).name + " " : ", ") + setting(trials[t]).text();
  }
  return labels;
}

// A line for each setting of the other parameters, the best first. A random search has no lines.
// Returns whether the lines show all trials.
bool add_curve(Page& page, const trainer::Search& search, std::vector<trainer::Trial> trials,
               size_t dimension) {
  const Abscissa x(trials, dimension);
  CurvePlot plot =
      x.plot("Validation curve over " + x.name,
             "The mean over the folds, with a band of one standard error.", metric_label(search));
  std::ranges::stable_sort(trials, {}, [&](const trainer::Trial& t) {
    return trainer::loss_sign(search.metric) * t.score();
  });
  const std::vector<std::string> labels = other_settings(trials, dimension);
  std::set<std::string> seen;
  for (size_t t = 0; t < trials.size(); ++t) {
    if (seen.insert(labels[t]).second) plot.series.push_back({labels[t]});
    if (search.chosen == trials[t].number) plot.marked_x = x.of(trials[t]);
  }
  plot.has_lines = 2 * plot.series.size() <= trials.size();
  if (!plot.has_lines) {
    plot.note = "Each dot is a trial, whatever its other settings.";
    plot.series.assign(1, {});
  }
  const bool shows_all = plot.has_lines && plot.series.size() <= colour_count;
  plot.series.resize(std::min(plot.series.size(), colour_count));
  for (Series& series : plot.series) {
    std::vector<const trainer::Trial*> own;
    for (size_t i = 0; i < trials.size(); ++i) {
      if (!plot.has_lines || labels[i] == series.name) own.push_back(&trials[i]);
    }
    std::ranges::sort(own, {}, [&](const trainer::Trial* trial) { return x.of(*trial); });
    for (const trainer::Trial* trial : own) {
      series.points.emplace_back(x.of(*trial), trial->score());
      if (plot.has_lines)
        series.margins.push_back(trainer::FoldSpread(trial->fold_scores).std_error);
    }
  }
  if (plot.marked_x) plot.note += " The dashed line is the choice.";
  page.add(plot);
  return shows_all;
}

void add_path(Page& page, std::vector<trainer::Trial> trials, const trainer::Trial& chosen,
              const trainer::Model& model) {
  std::erase_if(trials, [&](const trainer::Trial& trial) { return !trial.shares_path(chosen); });
  if (trials.size() < 2) return;
  std::ranges::sort(trials, {}, &trainer::Trial::alpha);
  const Abscissa x(trials, 0);  // Alpha.
  CurvePlot plot = x.plot("Coefficient path", "The largest coefficients of the fits to all rows.",
                          "coefficient");
  plot.shows_zero = true;
  plot.has_dots = false;
  plot.marked_x = x.of(chosen);
  const int64_t features = std::ssize(model.coef[0]);
  for (const auto& [position, largest] : (chosen.nonzero > 0 ? chosen : trials[0]).coefficients) {
    if (position < 0 || position >= features * std::ssize(model.coef)) continue;
    Series& series = plot.series.emplace_back(Series{model.feature_label(position % features)});
    if (model.coef.size() > 1) series.name += " on " + model.output_label(position / features);
    for (const trainer::Trial& trial : trials) {
      const auto& kept = trial.coefficients;
      const auto found = std::ranges::find(kept, position, &std::pair<int64_t, double>::first);
      if (found == kept.end() && trial.nonzero > std::ssize(kept)) continue;  // Not recorded.
      series.points.emplace_back(x.of(trial), found == kept.end() ? 0 : found->second);
    }
    if (plot.series.size() == colour_count) break;
  }
  page.add(plot);
}

}  // namespace

void add_search(Page& page, const trainer::Search& search, const trainer::Model* model) {
  std::vector<trainer::Trial> done = search.trials;
  std::erase_if(done, [](const trainer::Trial& trial) {
    return trial.status != trainer::TrialStatus::done || !std::isfinite(trial.score());
  });
  const trainer::Trial* chosen = search.chosen_trial();
  Figures figures{{fmt::format("{} of {}", done.size(), search.own_size()), "trials scored"},
                  {std::to_string(search.folds), "folds, by " + search.fold_by}};
  if (chosen != nullptr)
    figures.emplace_back(number_text(chosen->score(), 6), metric_label(search));
  page.add_heading("Search");
  page.add_figures(figures);
  for (size_t i = 0; !done.empty() && i < settings_of(done[0]).size(); ++i) {
    const auto number = [i](const trainer::Trial& trial) { return number_at(trial, i); };
    const bool varies = std::ranges::adjacent_find(done, std::not_equal_to{}, number) != done.end();
    if (varies && add_curve(page, search, done, i)) break;
  }
  if (model != nullptr && chosen != nullptr) add_path(page, done, *chosen, *model);
  TextTable table = trial_rows(search, search.trials);
  for (size_t i = 0; i < search.trials.size(); ++i) {
    if (!search.trials[i].reason.empty()) table[i + 1].back() += ": " + search.trials[i].reason;
  }
  page.add_table(table, chosen != nullptr ? chosen - search.trials.data() + 1 : SIZE_MAX);
}

std::string search_page(const trainer::Search& search) {
  Page page("glmfeed search",
            search.shard.count > 1
                ? fmt::format("shard {}/{}", search.shard.index, search.shard.count)
                : "without its model");
  add_search(page, search, nullptr);
  return page.finish();
}

}  // namespace glmfeed::report
