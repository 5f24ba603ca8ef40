// Reads spike times from tables, NWB files and phy folders into one kind of list.
#pragma once

#include <cmath>

#include "data/level_table.hpp"
#include "data/manifest.hpp"
#include "producer/formats/spikes/intervals.hpp"
#include "producer/storage/root.hpp"

namespace glmfeed::producer {

// Collects spikes in any order.
class SpikeList {
 public:
  struct Spike {
    data::Nanoseconds time = 0;
    int32_t unit = 0;  // A position in `units`.
  };
  struct Unit {
    std::string id;
    std::string quality;  // In lower case. Empty where the format has no labels.
    Intervals gaps;       // The sorted intervals in which the unit was not observed.
  };

  // The position of a unit, which is added if it is new. "7.0" and "7" are one unit.
  int32_t unit(std::string_view id);
  // Throws at a time that is out of range, naming `where()`.
  template <class Where>
  void add(double seconds, int32_t unit, const Where& where) {
    if (!(std::abs(seconds) <= data::max_seconds))
      throw input_error("{}: {} is no time in seconds", where(), seconds);
    spikes.push_back({data::nanoseconds_of(seconds), unit});
  }
  // Warns if float32 is too coarse for `bin` at times of up to `latest`, counted in `unit_seconds`.
  void note_float32(const std::string& path, double latest, double unit_seconds,
                    data::Nanoseconds bin);
  // Drops the spikes at `mark`, a time of -1, if that marks invalid spikes: when no other time is
  // negative, or one unit has it twice. Observed time that starts at `mark` then starts at the
  // first remaining spike.
  void drop_invalid_times(const std::string& path, data::Nanoseconds mark);

  std::vector<Spike> spikes;
  std::vector<Unit> units;
  Intervals gaps;  // When no unit was observed.
  // The names of the phy folders or units tables. A single one has an empty name.
  std::vector<std::string> probes;
  std::vector<data::FileEntry> files;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

 private:
  data::LevelTable spellings_;
  std::vector<int32_t> spelled_units_;
};

// Spells a whole number without decimals, so "7.0" becomes "7". Other text is unchanged.
std::string canonical_unit_id(std::string_view id);

// Reads whichever format the data set's paths hold.
SpikeList read_spikes(const data::Dataset& dataset, const Root& root);

// Both readers return one list for each probe. An NWB name may have the form FILE.nwb#TABLE.
std::vector<SpikeList> read_nwb_probes(const std::vector<std::string>& names,
                                       const data::SpikeOptions& options, const Root& root);
std::vector<SpikeList> read_phy_probes(const std::vector<std::string>& folders,
                                       const data::SpikeOptions& options, const Root& root);

// Each list has one name in its `probes`. A single list stays as it is.
SpikeList join_probes(std::vector<SpikeList> probes, const data::SpikeOptions& options);
// Names each of these distinct paths by the fewest components that tell it from the others: imec0
// and imec1 for a/imec0/sorted and a/imec1/sorted. A single path gets an empty name.
std::vector<std::string> distinct_names(const std::vector<std::string>& paths);

// The file and the table of `FILE.nwb#TABLE`. Any other name is a file, with no table.
std::pair<std::string, std::string> split_nwb_name(const std::string& name);
// The rows of a table under /intervals.
Intervals read_nwb_intervals(const std::string& path, const std::string& table, const Root& root);

}  // namespace glmfeed::producer
