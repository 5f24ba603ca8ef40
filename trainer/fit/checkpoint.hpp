// The file that a fit resumes from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trainer/execute/observer.hpp"
#include "trainer/model/model.hpp"

namespace glmfeed::trainer {

constexpr int checkpoint_format_version = 2;
// Raise it with any change to the fields that solvers, passes, minibatches or back ends list. A
// file of another revision opens as a warm start.
constexpr int checkpoint_state_revision = 6;

struct CheckpointOptions {
  std::string path;
  Seconds interval = 10;           // Within a pass.
  std::vector<std::string> flags;  // The fit's settings, to be saved. Only the caller reads them.
  // Given the saved settings, mentions a field in which they are those of another fit, if any.
  std::function<std::optional<std::string>(const std::vector<std::string>&)> difference =
      [](const auto& /*saved*/) { return std::nullopt; };
};

class Checkpoint {
 public:
  // What tells one fit from another. The three in the middle are digests.
  struct Origin {
    std::vector<std::string> flags;
    std::string data;
    std::optional<std::string> inputs;
    std::string batches;
    std::string back_end;
  };

  struct State {
    Seconds seconds = 0;  // The time that the earlier runs have taken.
    std::vector<PassRecord> history;
    // For each solver and each of its outputs, as in a query with `centre`.
    std::vector<std::vector<std::vector<double>>> coefficients;
    std::vector<double> centre;
    // The internal state of the solvers and their passes. Empty for a warm start.
    std::string solvers;
    std::string sweep;                    // The partial sums of a sweep that was under way, if any.
    std::optional<std::string> format_1;  // An old file's state, for `migrate_format_1`.
  };

  // Reads the file if it is there. Throws if it is of another run, or no checkpoint. `back_end`
  // describes what computes the sums, which may change during a run.
  Checkpoint(CheckpointOptions options, Feed& feed, std::function<std::string()> back_end,
             RunObserver& observer);

  // `inputs` is a digest of what else the fit reads. Throws if the file was written with another.
  // The coefficients that will be written are for the features less `centre`.
  void begin(const std::string& inputs, std::vector<double> centre);
  // What was read, once.
  std::optional<State> take_earlier() { return std::exchange(earlier_, std::nullopt); }
  // Whether the interval has passed, and also twenty times as long as the last write took.
  [[nodiscard]] bool is_due() const { return now() >= due_; }
  [[nodiscard]] const std::string& path() const { return options_.path; }
  // The file stays as it was unless this succeeds.
  void write(State state);

 private:
  void read(const data::Manifest& manifest, RunObserver& observer);

  CheckpointOptions options_;
  Origin origin_;
  std::vector<double> centre_;
  std::function<std::string()> back_end_;
  std::optional<State> earlier_;
  Seconds due_;
};

}  // namespace glmfeed::trainer
