// The files of a search: the one that it resumes from, and those of its shards.
#pragma once

#include "cli/console.hpp"
#include "cli/options.hpp"

namespace glmfeed::cli {

// The name of a flag that is not the same in both, and would change what a trial finds.
std::optional<std::string> first_difference(std::vector<std::string> a, std::vector<std::string> b);

// Throws unless the shards ran with the feed's data, which has that digest, and were scored alike.
void check_shards(const TuneCommand& command, const std::string& digest, trainer::Feed& feed,
                  Console& console);

// Throws unless these are all shards of one search, and finished.
trainer::Search merge_shards(const std::vector<std::string>& paths);

class SearchStore {
 public:
  explicit SearchStore(const TuneCommand& command);

  // Empty if there is nowhere to keep the search.
  [[nodiscard]] const std::string& path() const { return path_; }
  // Adds what an earlier run of the same search has finished. A --checkpoint of another is an
  // error.
  void resume(trainer::Search& search, trainer::Feed& feed, Console& console) const;
  void save(const trainer::Search& search) const;
  // Once the model holds the trials. It leaves a --checkpoint.
  void discard() const;

 private:
  std::string path_;
  bool is_named_;
  trainer::Family family_;
};

}  // namespace glmfeed::cli
