// The file that a fit resumes from.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trainer/execute/observer.hpp"

namespace glmfeed::trainer {

// Format 1 has the same fields, but its digests cover only samples of large files.
constexpr int checkpoint_format_version = 2;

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
  struct State {
    Seconds seconds = 0;         // The time that earlier runs took.
    std::string run;             // Archives: of the solver with its passes,
    std::string sweep;           // and of the sums of a sweep that was under way, if any.
    bool is_warm_start = false;  // It may be of other bytes, so only its coefficients can be used.
  };

  // Reads the file if it is there. Throws if it is of another run, or no checkpoint. `back_end`
  // describes what computes the sums, which may change during a run.
  Checkpoint(CheckpointOptions options, Feed& feed, std::function<std::string()> back_end,
             RunObserver& observer);

  // A digest of what else the fit reads. Throws if the file was written with another.
  void add_inputs(const std::string& digest);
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
  std::string data_;
  std::optional<std::string> inputs_;
  std::string batches_;
  std::function<std::string()> back_end_;
  std::optional<State> earlier_;
  Seconds due_;
};

}  // namespace glmfeed::trainer
