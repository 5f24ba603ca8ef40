#include "producer/formats/spikes/time_series.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "data/level_table.hpp"
#include "producer/formats/csv/cells.hpp"
#include "producer/formats/spikes/spike_files.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {
namespace {

// Reads one column of a table into a series.
struct SeriesReader {
  void add(RowTable& table) {
    if (!holds_words && !table.is_missing(column) && !is_missing_number(table.text(column)))
      holds_words = table.is_category(column) ||
                    (table.may_hold_words(column) && !parse_number(table.text(column)));
    if (holds_words != true) return series->samples.push_back(table.number(column));
    if (table.is_missing(column)) return series->samples.push_back(NAN);
    const std::string_view word = table.text(column);
    if (codes.find(word) < 0) {
      codes.add(word);
      series->words.emplace_back(word);
    }
    series->samples.push_back(codes.find(word));
  }

  TimeSeries* series = nullptr;
  int64_t column = 0;
  std::optional<bool> holds_words;  // Unknown until a cell is not missing.
  data::LevelTable codes;
};

// In memory, further tables with their own times may follow as NAME#1, NAME#2 and so on.
class TableSeries final : public SeriesSource {
 public:
  TableSeries(const std::string& name, const data::Dataset& dataset, const Root& root) {
    std::vector<std::string> names;
    for (std::string own = name; tables_.empty() || root.in_memory(own) != nullptr;
         own = fmt::format("{}#{}", name, tables_.size())) {
      const RowTable& table = *tables_.emplace_back(open_row_table(
          root, own, {.decimal = dataset.csv.decimal},
          {{"time", "times", "timestamp", "timestamps", "t"}}, "", dataset.na_values));
      for (const int64_t column : table.header().data_columns()) {
        if (column != table.column(0)) usual_.push_back(std::ssize(names) + column);
      }
      std::ranges::copy(table.header().names(), std::back_inserter(names));
    }
    file = {name, tables_[0]->bytes()};
    if (tables_.size() == 1) return;
    joined_.emplace(name);
    for (std::string& own : names) joined_->add(std::move(own));
  }

  [[nodiscard]] const ColumnNames& header() const override {
    return joined_ ? *joined_ : tables_[0]->header();
  }
  [[nodiscard]] std::vector<int64_t> usual_columns() const override {
    if (usual_.empty()) throw input_error("{}: there is no column beside the time", file.path);
    return usual_;
  }

  std::vector<TimeSeries> read(const std::vector<int64_t>& columns, bool allows_words) override {
    std::vector<TimeSeries> all(columns.size());
    for (int64_t first = 0; const auto& table : tables_) {
      const int64_t width = std::ssize(table->header().names());
      std::vector<SeriesReader> readers;
      for (size_t i = 0; i < columns.size(); ++i) {
        if (columns[i] < first || columns[i] >= first + width) continue;
        readers.push_back(
            {&all[i], columns[i] - first, allows_words ? std::nullopt : std::optional(false)});
      }
      if (!readers.empty()) read_rows(*table, readers);
      first += width;
    }
    return all;
  }

 private:
  void read_rows(RowTable& table, std::span<SeriesReader> readers) const {
    const int64_t time = table.column(0);
    std::vector<data::Nanoseconds> times;
    while (table.next()) {
      const double seconds = table.number(time);
      if (!(std::abs(seconds) <= data::max_seconds)) {
        throw input_error("{}: {} is no time in seconds", table.where(time),
                          in_quotes(table.text(time)));
      }
      times.push_back(data::nanoseconds_of(seconds));
      for (SeriesReader& reader : readers) reader.add(table);
    }
    std::vector<TimeSeries*> series;
    for (const SeriesReader& reader : readers) {
      series.push_back(reader.series);
      if (reader.holds_words == true) reader.series->order = table.declared_order(reader.column);
    }
    set_times(times, series, file.path);
  }

  std::vector<std::unique_ptr<RowTable>> tables_;
  std::optional<ColumnNames> joined_;
  std::vector<int64_t> usual_;
};

}  // namespace

std::unique_ptr<SeriesSource> open_series(const std::string& name, const data::Dataset& dataset,
                                          const Root& root) {
  const auto [path, chosen] = split_nwb_name(name);
  if (lower_case(path).ends_with(".nwb")) return open_nwb_series(path, chosen, root);
  return std::make_unique<TableSeries>(name, dataset, root);
}

void set_times(const std::vector<data::Nanoseconds>& times, std::span<TimeSeries* const> series,
               const std::string& where) {
  if (times.empty()) throw input_error("{}: there are no rows", where);
  std::vector<size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(times))
    std::ranges::sort(order, {}, [&](size_t row) { return times[row]; });
  const auto sorted = std::make_shared<std::vector<data::Nanoseconds>>();
  for (const size_t row : order) {
    if (!sorted->empty() && sorted->back() == times[row])
      throw input_error("{}: two rows have the time {}", where, data::seconds_of(times[row]));
    sorted->push_back(times[row]);
  }
  for (TimeSeries* own : series) {
    const std::vector<double> samples = own->samples;
    std::ranges::transform(order, own->samples.begin(), [&](size_t row) { return samples[row]; });
    own->times = sorted;
  }
}

}  // namespace glmfeed::producer
