// Reads the time series of an NWB file as covariates.
#include <fmt/ranges.h>

#include <cmath>

#include "base/text.hpp"
#include "producer/formats/spikes/hdf5_file.hpp"
#include "producer/formats/spikes/time_series.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// Wider series are raw signals or images, and are listed only if they are named.
constexpr int64_t max_listed_columns = 16;
constexpr int64_t max_series_columns = 1024;

class NwbSeries final : public SeriesSource {
 public:
  NwbSeries(const std::string& path, const std::string& chosen, const Root& root)
      : file_(root, path), is_chosen_(!chosen.empty()), header_(path) {
    file = {path, File(root, path).size()};
    const std::vector<std::string> groups = find_groups();
    for (size_t at = 0; at < chosen.size();) {
      const size_t end = std::min(chosen.find(',', at), chosen.size());
      add_columns(named(groups, std::string(trim(chosen.substr(at, end - at)))),
                  max_series_columns);
      at = end + 1;
    }
    for (size_t i = 0; i < groups.size() && chosen.empty(); ++i)
      add_columns(groups[i], max_listed_columns);
    if (columns_.empty()) throw input_error("{}: there is no time series of numbers", path);
  }

  [[nodiscard]] const ColumnNames& header() const override { return header_; }
  [[nodiscard]] std::vector<int64_t> usual_columns() const override {
    if (is_chosen_) return header().data_columns();
    const std::vector<std::string>& names = header().names();
    throw input_error(
        "[[covariates]]: give {}#SERIES, or name columns in [[formula]] or [[features]]; it has {}",
        file.path, some_of(std::ssize(names), 30, [&](int64_t i) { return in_quotes(names[i]); }));
  }

  std::vector<TimeSeries> read(const std::vector<int64_t>& columns,
                               bool /*allows_words*/) override {
    std::vector<TimeSeries> all(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      if (all[i].times) continue;
      const auto& [group, first_column, width] = columns_[columns[i]];
      const std::string values_path = group + "/data";
      const std::vector<double> values = file_.reals(values_path, width);
      const double conversion = file_.attribute(values_path, "conversion").value_or(1);
      const double offset = file_.attribute(values_path, "offset").value_or(0);
      std::vector<TimeSeries*> own;
      for (size_t j = i; j < columns.size(); ++j) {
        if (columns_[columns[j]].group != group) continue;
        own.push_back(&all[j]);
        for (size_t at = columns_[columns[j]].column; at < values.size(); at += width)
          all[j].samples.push_back(values[at] * conversion + offset);
      }
      set_times(times_of(group, values.size() / width), own,
                fmt::format("{}: {}", file.path, group));
    }
    return all;
  }

 private:
  struct SeriesColumn {
    std::string group;
    size_t column = 0;
    size_t width = 1;
  };

  [[nodiscard]] std::vector<std::string> find_groups() const {
    constexpr std::string_view ending = "/data";
    std::vector<std::string> groups;
    for (const char* top : {"/processing", "/acquisition", "/stimulus"}) {
      for (const std::string& member : file_.descendants(top)) {
        if (!member.ends_with(ending)) continue;
        const std::string group =
            fmt::format("{}/{}", top, member.substr(0, member.size() - ending.size()));
        if (file_.has(group + "/timestamps") || file_.has(group + "/starting_time"))
          groups.push_back(group);
      }
    }
    return groups;
  }

  // Finds a series by its name, or by enough of the end of its path to tell it from others.
  [[nodiscard]] std::string named(const std::vector<std::string>& groups,
                                  const std::string& name) const {
    std::vector<std::string> found;
    std::ranges::copy_if(groups, std::back_inserter(found), [&](const std::string& own) {
      return own == name || own.ends_with("/" + name);
    });
    if (found.size() == 1) return found[0];
    const std::vector<std::string>& listed = found.empty() ? groups : found;
    throw input_error("{}: {} {} of its time series: {}", file.path, in_quotes(name),
                      found.empty() ? "is none" : "could be several",
                      some_of(std::ssize(listed), 30, [&](int64_t i) { return listed[i]; }));
  }

  // Up to three columns are NAME.x, NAME.y and NAME.z, as of a position. More are numbered from 0.
  void add_columns(const std::string& group, int64_t most) {
    const std::vector<int64_t> shape = file_.shape_of_numbers(group + "/data");
    const int64_t width = shape.size() == 2 ? shape[1] : 1;
    if (shape.empty() || shape.size() > 2 || width > most) {
      if (!is_chosen_) return;
      throw input_error("{}: {} is no table of up to {} numbers for each time", file.path, group,
                        most);
    }
    const std::string name = group.substr(group.rfind('/') + 1);
    for (int64_t j = 0; j < width; ++j) {
      header_.add(width == 1   ? name
                  : width <= 3 ? fmt::format("{}.{}", name, "xyz"[j])
                               : fmt::format("{}.{}", name, j));
      columns_.push_back({group, static_cast<size_t>(j), static_cast<size_t>(width)});
    }
  }

  [[nodiscard]] std::vector<data::Nanoseconds> times_of(const std::string& group,
                                                        size_t count) const {
    std::vector<double> seconds;
    if (file_.has(group + "/timestamps")) {
      seconds = file_.reals(group + "/timestamps");
    } else if (const std::vector<double> start = file_.reals(group + "/starting_time");
               !start.empty()) {
      const double rate = file_.attribute(group + "/starting_time", "rate").value_or(NAN);
      for (size_t i = 0; i < count; ++i)
        seconds.push_back(start[0] + static_cast<double>(i) / rate);
    }
    if (seconds.size() != count)
      throw input_error("{}: {} has {} samples and {} times", file.path, group, count,
                        seconds.size());
    std::vector<data::Nanoseconds> times;
    for (const double own : seconds) {
      if (!(std::abs(own) <= data::max_seconds))
        throw input_error("{}: {}: sample {} has no time in seconds", file.path, group,
                          times.size());
      times.push_back(data::nanoseconds_of(own));
    }
    return times;
  }

  Hdf5File file_;
  bool is_chosen_;
  std::vector<SeriesColumn> columns_;
  ColumnNames header_;
};

}  // namespace

std::unique_ptr<SeriesSource> open_nwb_series(const std::string& path, const std::string& chosen,
                                              const Root& root) {
  return std::make_unique<NwbSeries>(path, chosen, root);
}

}  // namespace glmfeed::producer
