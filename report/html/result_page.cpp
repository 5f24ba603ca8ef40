// The pages of profiles and sweeps, and the choice of page for a file.
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/units.hpp"
#include "base/whole_file.hpp"
#include "report/html/pages.hpp"
#include "trainer/model/model_file.hpp"
#include "trainer/profile/profile.hpp"

namespace glmfeed::report {
namespace {

using Json = nlohmann::json;

double figure(const Json& object, const std::string& key) {
  const auto value = object.at(key).get<double>();
  if (!(value >= 0 && value <= max_count)) throw input_error("\"{}\" is out of range", key);
  return value;
}

std::string size_text(double bytes) { return format_size(std::llround(bytes)); }
std::string count_text(double count) { return format_count(std::llround(count)); }
std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }
std::string producers_text(double count) { return counted(std::llround(count), "producer"); }

std::string subtitle(const Json& result) {
  std::string text =
      fmt::format("{}", fmt::join(result.at("data").get<std::vector<std::string>>(), " "));
  const double step = figure(result, "step_seconds");
  return step > 0 ? fmt::format("{}, feeding steps of {}", text, format_duration(step)) : text;
}

void add_run(Page& page, const Json& run) {
  BarPlot producers{"Each producer's rate",
                    fmt::format("Transport: {}", run.at("transport").get<std::string>()), "Gb/s"};
  for (const Json& producer : run.at("producers")) {
    producers.bars.emplace_back(producer.at("name").get<std::string>(),
                                figure(producer, "gbit_per_s"));
  }
  page.add(producers);
  BarPlot waits{
      "The trainer's wait for a batch",
      fmt::format("It starved {} of the time", percent_text(figure(run, "starved_share"))), "ms"};
  for (const auto& [name, share] : trainer::wait_quantiles) {
    waits.bars.emplace_back(name, 1e3 * figure(run.at("wait_seconds"), std::string(name)));
  }
  page.add(waits);
  BarPlot stages{"Where batches spent the time", "They queue up before the slowest stage", "%"};
  for (const std::string stage : {"producers", "link", "batching", "solver"}) {
    if (stage == "batching" && !run.at("time_share").contains(stage)) continue;
    stages.bars.emplace_back(stage == "solver" ? "trainer" : stage,
                             std::round(100 * figure(run.at("time_share"), stage)));
  }
  page.add(stages);
}

std::string profile_page(const Json& result) {
  Page page("glmfeed profile", subtitle(result));
  page.add_figures({{fmt::format("{:.3g}", figure(result, "gbit_per_s")), "Gb/s"},
                    {format_rate(figure(result, "rows_per_s")), "rows a second"},
                    {size_text(figure(result, "bytes")), "received"},
                    {percent_text(figure(result, "starved_share")), "starved"}});
  add_run(page, result);
  return page.finish();
}

// One key of the points against another, with a line for each value of a third.
struct View {
  std::string x;
  std::string (*x_text)(double);
  std::string y;
  std::string line;
  std::string (*line_text)(double);
  std::string fixed;  // A key that is held at its recommended value. Empty: the fastest point.
};

CurvePlot with_view(CurvePlot plot, const Json& sweep, const View& view) {
  const Json& chosen = sweep.at("recommended");
  std::map<double, std::map<double, const Json*>> lines;
  for (const Json& point : sweep.at("points")) {
    if (!view.fixed.empty() && point.at(view.fixed) != chosen.at(view.fixed)) continue;
    const Json*& best = lines[figure(point, view.line)][std::max(1.0, figure(point, view.x))];
    if (best == nullptr || figure(point, "gbit_per_s") > figure(*best, "gbit_per_s")) best = &point;
  }
  const double scale = view.y == "starved_share" ? 100 : 1;
  for (const auto& [value, points] : lines) {
    Series& series = plot.series.emplace_back(Series{view.line_text(value)});
    for (const auto& [x, point] : points)
      series.points.emplace_back(x, scale * figure(*point, view.y));
  }
  if (lines.empty()) throw input_error("it has no points");
  if (!view.fixed.empty())
    plot.ringed = {std::max(1.0, figure(chosen, view.x)), scale * figure(chosen, view.y)};
  plot.x_text = view.x_text;
  plot.has_logarithmic_x = plot.has_dots = true;
  return plot;
}

void add_points(Page& page, const Json& sweep) {
  TextTable rows{{"Producers", "Batch", "Rows", "Prefetch", "Memory", "Gb/s", "Starved", "Wait p50",
                  "Wait p99"}};
  for (const Json& point : sweep.at("points")) {
    const Json& waits = point.at("wait_seconds");
    rows.push_back({count_text(figure(point, "producer_count")),
                    size_text(figure(point, "batch_bytes")),
                    count_text(figure(point, "batch_rows")), count_text(figure(point, "prefetch")),
                    size_text(figure(point, "memory_bytes")),
                    fmt::format("{:.3g}", figure(point, "gbit_per_s")),
                    percent_text(figure(point, "starved_share")),
                    format_duration(figure(waits, "p50")), format_duration(figure(waits, "p99"))});
  }
  page.add_heading("All settings");
  page.add_table(rows, 1 + static_cast<size_t>(figure(sweep.at("recommended"), "point")));
}

std::string sweep_page(const Json& sweep) {
  const Json& chosen = sweep.at("recommended");
  Page page("glmfeed sweep", subtitle(sweep));
  page.add_heading("Recommended: the cheapest setting within 5% of the fastest");
  page.add_command(chosen.at("flags").get<std::string>());
  page.add_figures({{fmt::format("{:.3g}", figure(chosen, "gbit_per_s")), "Gb/s"},
                    {size_text(figure(chosen, "batch_bytes")), "a batch"},
                    {size_text(figure(chosen, "memory_bytes")), "of the trainer's memory"},
                    {percent_text(figure(chosen, "starved_share")), "starved"}});
  const std::string at_best = "Each point is at its best prefetch";
  page.add(with_view({"Does it grow with more producers?", at_best, "producers", "Gb/s"}, sweep,
                     {"producer_count", count_text, "gbit_per_s", "batch_bytes", size_text}));
  page.add(with_view({"Which batch size?", at_best, "batch size", "Gb/s"}, sweep,
                     {"batch_bytes", size_text, "gbit_per_s", "producer_count", producers_text}));
  const std::string at_chosen = fmt::format("With batches of {}; the ring is the recommendation",
                                            size_text(figure(chosen, "batch_bytes")));
  page.add(with_view(
      {"Which prefetch?", at_chosen, "prefetch", "Gb/s"}, sweep,
      {"prefetch", count_text, "gbit_per_s", "producer_count", producers_text, "batch_bytes"}));
  page.add(with_view({"How much does the trainer starve?", at_best, "producers", "% of the time"},
                     sweep,
                     {"producer_count", count_text, "starved_share", "batch_bytes", size_text}));
  page.add_heading("At the recommended setting");
  add_run(page, chosen);
  add_points(page, sweep);
  return page.finish();
}

}  // namespace

std::string result_page(const std::string& path, const Speller& spell) {
  const std::string text = read_whole_file(path);
  bool is_search = false;
  try {
    const Json result = Json::parse(text);
    const std::string kind = result.value("kind", "");
    if (kind == "sweep") return sweep_page(result);
    if (kind == "profile") return profile_page(result);
    is_search = kind == "search";
    if (!is_search && !result.contains("coef")) {
      throw input_error("it is not a model, a search, a profile or a sweep");
    }
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw input_error("{}: cannot be drawn: {}", path, json_fault(error));
  }
  return is_search ? search_page(trainer::load_search(path))
                   : model_page(trainer::parse_model(text, path), spell);
}

}  // namespace glmfeed::report
