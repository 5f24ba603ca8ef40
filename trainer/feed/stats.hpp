// What the feed measures, and what that says about the bottleneck.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "wire/clock.hpp"

namespace glmfeed {

enum class Stage { producers, link, solver };

constexpr std::array<std::string_view, 3> names_of(Stage /*tag*/) {
  return {"producers", "link", "solver"};
}

// Seconds for each stage, in the order of Stage.
struct StageTimes {
  std::array<Seconds, 3> seconds{};

  Seconds& operator[](Stage stage) { return seconds.at(static_cast<size_t>(stage)); }
  Seconds operator[](Stage stage) const { return seconds.at(static_cast<size_t>(stage)); }
  [[nodiscard]] Seconds total() const { return seconds[0] + seconds[1] + seconds[2]; }
};

struct ProducerStats {
  std::string name;
  int64_t batches = 0;
  int64_t bytes = 0;
};

struct FeedStats {
  int64_t batches = 0;  // Received and used. Duplicates count only below.
  int64_t bytes = 0;
  int64_t retries = 0;
  int64_t duplicates = 0;
  int64_t malformed = 0;
  int64_t prefetch = 0;  // The most slots, and the most workers, at any one time.
  int64_t workers = 0;
  std::vector<ProducerStats> producers;
  StageTimes held_by;  // Which stage the run was waiting for, and how long.
};

}  // namespace glmfeed
