// Merges the tallies of one column from all chunks, and decides the column's kind and levels.
#pragma once

#include <map>
#include <set>

#include "data/level_table.hpp"
#include "wire/messages.hpp"

namespace glmfeed::trainer {

class LevelMerger {
 public:
  // `path` is for messages. The input must outlive the merger.
  LevelMerger(data::Input& input, std::string path, bool for_inspection)
      : input_(input), path_(std::move(path)), for_inspection_(for_inspection) {}

  // `add` and `settle` throw if the column has too many levels, or looks like an id or a date. In
  // an inspection they leave the input open instead.
  void add(const wire::LevelTally& tally);
  std::optional<std::string> settle();  // Returns any warning.
  void refuse_if_empty() const;
  [[nodiscard]] const std::string& name() const { return input_.name; }
  // Describes a column that was left open, and what a fit would do with it.
  [[nodiscard]] const std::optional<std::string>& id_note() const { return id_note_; }

 private:
  void refuse(std::string_view what);
  std::optional<std::string> sort_as_declared(std::vector<std::string>& levels) const;
  [[nodiscard]] data::InputKind guess_kind(const std::vector<std::string>& levels) const;
  std::optional<std::string> check_guessed_levels(const std::vector<std::string>& levels);

  data::Input& input_;
  std::string path_;
  bool for_inspection_;
  data::LevelTable levels_;
  // For each level, those that an ordered dictionary has directly after it. Each dictionary may
  // list only some of the levels. Empty if the column declares no order.
  std::map<std::string, std::set<std::string>> successors_;
  double numbers_ = 0;
  double words_ = 0;
  std::optional<std::string> id_note_;
};

}  // namespace glmfeed::trainer
