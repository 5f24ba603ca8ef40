// The source of spikes. It holds the binned recording in memory, at 16 bytes a spike whatever the
// number of bins.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/random_bits.hpp"
#include "producer/formats/source.hpp"
#include "producer/formats/spikes/as_arrays.hpp"
#include "producer/formats/spikes/covariates.hpp"
#include "producer/formats/spikes/unit_choice.hpp"
#include "producer/storage/digest.hpp"

namespace glmfeed::producer {
namespace {

// Only busy rows, those with a spike in their history, cost the trainer time. Blocks are small
// enough to share among its threads, and batches small enough that progress shows.
constexpr double busy_rows_per_block = 16384;
constexpr double busy_rows_per_batch = 16 * busy_rows_per_block;

void check_options(const data::Dataset& dataset, const data::SpikeOptions& options) {
  options.basis.check();
  if (options.bin_ns <= 0 ||
      (options.basis.lags == 0 && !dataset.as_arrays && options.covariates.empty()))
    throw run_error("a job has no bin or basis");
  if (options.covariates.empty() && !dataset.features.empty()) {
    throw input_error(
        "with [[spikes]], [[features]] chooses among [[covariates]], and [[units]] among units");
  }
}

// The begin and end of the sorted spikes in an interval.
auto spikes_in(const SpikeList& list, const Interval& interval) {
  constexpr auto time = &SpikeList::Spike::time;
  return std::pair(std::ranges::lower_bound(list.spikes, interval.start, {}, time),
                   std::ranges::upper_bound(list.spikes, interval.end, {}, time));
}

void warn_of_spikes_outside(const Intervals& intervals, const std::string& path, SpikeList& list) {
  int64_t outside = std::ssize(list.spikes);
  auto counted = list.spikes.cbegin();  // Intervals that touch share a moment.
  for (const Interval& interval : intervals) {
    const auto [begin, end] = spikes_in(list, interval);
    outside -= end - std::max(begin, counted);
    counted = end;
  }
  if (outside == 0) return;
  list.warnings.push_back(fmt::format("{} of {} spikes lie outside the intervals of {}", outside,
                                      list.spikes.size(), path));
}

class Recording {
 public:
  // The inputs are those that the run or a model has settled, if any.
  Recording(const data::Dataset& dataset, const std::vector<data::Input>& inputs, const Root& root);

  [[nodiscard]] data::Manifest manifest(const data::Dataset& dataset) const {
    return as_arrays_ ? manifest_as_arrays(manifest_, dataset) : manifest_;
  }
  // Fills in a batch's blocks. No block of events spans two intervals.
  void read(int64_t first_row, data::Batch& batch) const;

 private:
  // A spike. Bins are numbered across all intervals that have rows, including their lead bins.
  struct Event {
    int64_t bin = 0;
    int32_t unit = 0;
  };

  void bin(const SpikeList& list, const Intervals& intervals);
  void describe(const data::Dataset& dataset);
  [[nodiscard]] data::Tensor events(const UnitColumns& units, int64_t first_bin, int64_t rows,
                                    int64_t lags) const;

  bool as_arrays_;
  data::Manifest manifest_;
  std::optional<Covariates> covariates_;
  int64_t lead_bins_ = 0;  // Bins at the start of each interval that serve only as history.
  int64_t block_rows_ = 1;
  UnitChoice units_;
  std::vector<Event> events_;
  std::vector<int64_t> first_rows_;  // The first row of each of the manifest's stretches.
};

Recording::Recording(const data::Dataset& dataset, const std::vector<data::Input>& inputs,
                     const Root& root)
    : as_arrays_(dataset.as_arrays) {
  const data::SpikeOptions options = dataset.spikes.value_or(data::SpikeOptions{});
  check_options(dataset, options);
  manifest_.bin_ns = options.bin_ns;
  // Without couplings there are no sources, and any basis does.
  const bool has_sources = options.basis.lags > 0 || as_arrays_;
  manifest_.basis = has_sources ? options.basis : data::Basis{"", 1, 1, {1}};
  Intervals wanted;
  if (!options.intervals.empty()) {
    wanted = read_intervals(options.intervals, dataset.csv, root, manifest_.other_files);
  }
  lead_bins_ = std::max(options.basis.lags, std::min(options.lead_bins, data::max_lags));
  if (!options.covariates.empty()) {
    const Covariates& covariates = covariates_.emplace(options, dataset, inputs, root);
    manifest_.formula = covariates.formula;
    manifest_.inputs = covariates.inputs;
    manifest_.keep_all_levels = dataset.keep_all_levels;
    manifest_.covariates = covariates.columns;
    manifest_.other_files.push_back(covariates.file);
    lead_bins_ = std::max(lead_bins_, covariates.lags);
  }

  SpikeList list = read_spikes(dataset, root);
  if (list.spikes.empty()) throw input_error("{}: there are no spikes", list.files[0].path);
  if (!std::ranges::is_sorted(list.spikes, {}, &SpikeList::Spike::time)) {
    std::ranges::sort(list.spikes, {}, &SpikeList::Spike::time);
  }
  units_ = choose_units(list, dataset, options);
  if (!has_sources) units_.sources = {{}, std::vector<int32_t>(list.units.size(), -1)};
  const Intervals intervals = observed_time(list, units_, wanted, options.bin_ns, lead_bins_);
  std::erase_if(list.spikes,
                [&](const SpikeList::Spike& spike) { return !units_.has(spike.unit); });
  if (!wanted.empty()) warn_of_spikes_outside(wanted, manifest_.other_files[0].path, list);
  manifest_.files = list.files;
  manifest_.warnings = list.warnings;
  manifest_.notes = list.notes;
  bin(list, intervals);
  describe(dataset);
  if (!covariates_) return;
  covariates_->check_coverage(manifest_.row_time(0),
                              manifest_.row_time(manifest_.rows() - 1) + options.bin_ns,
                              manifest_.warnings);
}

void Recording::bin(const SpikeList& list, const Intervals& intervals) {
  const data::Nanoseconds width = manifest_.bin_ns;
  events_.reserve(list.spikes.size());
  Intervals short_ones;
  int64_t first_bin = 0;
  for (const Interval& interval : intervals) {
    const int64_t bins = interval.bins(width);
    if (bins <= lead_bins_) {
      short_ones.push_back(interval);
      continue;
    }
    for (auto [spike, end] = spikes_in(list, interval); spike != end; ++spike) {
      const int64_t bin = (spike->time - interval.start) / width;
      if (bin < bins) events_.push_back({first_bin + bin, spike->unit});
    }
    manifest_.stretches.push_back({interval.start + lead_bins_ * width, bins - lead_bins_});
    first_rows_.push_back(manifest_.files[0].rows);
    manifest_.files[0].rows += bins - lead_bins_;
    if ((first_bin += bins) > max_count) {
      throw input_error("[[bin]]: the recording has over {:.0e} bins", 1.0 * max_count);
    }
  }

  const auto name = [&](int64_t i) {
    return fmt::format("{} to {} s", data::seconds_of(short_ones[i].start),
                       data::seconds_of(short_ones[i].end));
  };
  const std::string named = some_of(std::ssize(short_ones), 5, name);
  if (manifest_.stretches.empty()) {
    throw input_error("{}: no interval is longer than the history of {} s: {}", list.files[0].path,
                      data::seconds_of(lead_bins_ * width), named);
  }
  if (!short_ones.empty()) {
    manifest_.warnings.push_back(
        fmt::format("{} of {} intervals are too short for the history, and add nothing: {}",
                    short_ones.size(), intervals.size(), named));
  }
}

void Recording::describe(const data::Dataset& dataset) {
  const auto add_events = [&](std::string_view name, const std::vector<std::string>& ids) {
    manifest_.schema.push_back(
        {std::string(name), data::DType::int32, data::Layout::events, {std::ssize(ids)}});
  };
  add_events(data::features_name, manifest_.feature_names = units_.sources.ids);
  add_events(data::targets_name, manifest_.target_names = units_.targets.ids);
  if (covariates_) {
    manifest_.schema.push_back({std::string(data::covariates_name),
                                data::DType::float64,
                                data::Layout::dense,
                                {covariates_->features}});
  }

  double busy_rows = 0;
  int64_t busy_until = 0;
  uint64_t checksum = manifest_.other_files.empty() ? 0 : manifest_.other_files.back().bytes;
  for (const Event& event : events_) {
    const bool is_source = units_.sources.of_unit[event.unit] >= 0;
    manifest_.sparse_values +=
        (is_source ? 1 : 0) + (units_.targets.of_unit[event.unit] >= 0 ? 1 : 0);
    checksum += random_bits(event.bin, units_.sources.of_unit[event.unit]);
    const int64_t end = event.bin + 1 + (is_source ? manifest_.basis.lags : 0);
    busy_rows += static_cast<double>(std::max<int64_t>(0, end - std::max(busy_until, event.bin)));
    busy_until = std::max(busy_until, end);
  }
  manifest_.checksum = static_cast<int64_t>(checksum >> 1U);

  const auto rows = static_cast<double>(manifest_.rows());
  const double busy_share = covariates_ ? 1 : std::clamp(busy_rows / rows, 1 / rows, 1.0);
  const auto rows_for = [&](double busy, int64_t bytes) {
    const double by_size =
        rows * static_cast<double>(bytes) / static_cast<double>(manifest_.bytes() + 1);
    return std::llround(std::clamp(std::min(busy / busy_share, by_size), 1.0, rows));
  };
  block_rows_ = rows_for(busy_rows_per_block, data::block_bytes);
  manifest_.batch_rows = rows_for(busy_rows_per_batch, dataset.batch_bytes);
  if (manifest_.formula) {  // A GPU takes a batch's expanded covariates at once.
    manifest_.batch_rows =
        std::clamp(dataset.batch_bytes / (manifest_.formula->row_values + 1),
                   std::min(block_rows_, manifest_.batch_rows), manifest_.batch_rows);
  }
  if (dataset.batch_rows > 0) manifest_.batch_rows = dataset.batch_rows;
}

data::Tensor Recording::events(const UnitColumns& units, int64_t first_bin, int64_t rows,
                               int64_t lags) const {
  std::vector<std::pair<int64_t, int32_t>> places;
  for (auto event = std::ranges::lower_bound(events_, first_bin - lags, {}, &Event::bin);
       event != events_.end() && event->bin < first_bin + rows; ++event) {
    const int32_t column = units.of_unit[event->unit];
    if (column >= 0) places.emplace_back(event->bin - first_bin, column);
  }
  std::ranges::sort(places);
  std::vector<int32_t> counts;
  std::vector<int32_t> indices;
  std::vector<int64_t> event_rows;
  for (size_t i = 0; i < places.size(); ++i) {
    if (i == 0 || places[i] != places[i - 1]) {
      counts.push_back(0);
      event_rows.push_back(places[i].first);
      indices.push_back(places[i].second);
    }
    ++counts.back();
  }
  return data::Tensor::events(rows, std::ssize(units.ids), std::move(counts), std::move(indices),
                              std::move(event_rows));
}

void Recording::read(int64_t first_row, data::Batch& batch) const {
  std::vector<data::Block>& blocks = batch.blocks;
  const int64_t end_row = first_row + batch.slice.rows;
  for (int64_t row = first_row; row < end_row; row += blocks.back().rows) {
    const int64_t index = std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
    const data::Stretch& stretch = manifest_.stretches[index];
    const int64_t before = row - first_rows_[index];
    const int64_t count = std::min({block_rows_, stretch.rows - before, end_row - row});
    const int64_t bin = row + (index + 1) * lead_bins_;
    blocks.push_back({count,
                      {events(units_.sources, bin, count, manifest_.basis.lags),
                       events(units_.targets, bin, count, 0)}});
    if (!covariates_) continue;
    blocks.back().tensors.push_back(
        covariates_->read(stretch.start_ns + before * manifest_.bin_ns, count));
  }
  if (as_arrays_) blocks = {block_as_arrays(manifest_, first_row, batch)};
}

class SpikeSource final : public Source {
 public:
  SpikeSource(const data::Dataset& dataset, const data::Catalog& catalog, const Root& root)
      : catalog_(catalog), recording_(dataset, catalog.manifest().inputs, root) {
    const data::Manifest own = recording_.manifest(dataset);
    const data::Manifest& run = catalog.manifest();
    for (const auto* files : {&run.files, &run.other_files}) {
      for (const data::FileEntry& entry : *files) check_digest(entry, root);
    }
    if (own.schema != run.schema || own.stretches != run.stretches ||
        own.feature_names != run.feature_names || own.checksum != run.checksum) {
      throw input_error(
          "{}: the recording changed after the run began, or producers see different data",
          run.files[0].path);
    }
  }

  void read(data::Batch& batch) const override {
    const int64_t first = catalog_.first_row_of(batch.slice);
    batch.note_origin(0, first);
    recording_.read(first, batch);
  }

 private:
  const data::Catalog& catalog_;
  Recording recording_;
};

}  // namespace

Format spikes_format() {
  return {"spikes",
          {},
          [](const data::Dataset& dataset, const std::vector<std::string>& /*paths*/,
             const Root& root) {
            return Recording(dataset, dataset.known_inputs, root).manifest(dataset);
          },
          open_source<SpikeSource>};
}

}  // namespace glmfeed::producer
