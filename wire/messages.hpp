// The messages of the protocol that docs/protocol.md specifies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "wire/batch.hpp"
#include "wire/clock.hpp"
#include "wire/error.hpp"
#include "wire/manifest.hpp"

namespace glmfeed {

constexpr int64_t protocol_version = 1;

// How often each side speaks on the control socket when it has nothing else to say.
constexpr Seconds heartbeat_interval = 0.1;

// The most leases that are out at once.
constexpr int64_t max_prefetch = 65536;

using LeaseId = int64_t;

// Tasks: find the manifest; index the lines that start in a range of bytes; make a Slice.
struct Describe {};

struct TextChunk {
  int64_t file = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

using Task = std::variant<Describe, TextChunk, Slice>;

struct Lease {
  LeaseId id = 0;
  Task task;
};

// Whole lines of text, from the end of the segment before.
struct TextSegment {
  int64_t bytes = 0;
  int64_t lines = 0;
  int64_t rows = 0;
  int64_t sparse_values = 0;
};

struct TextIndex {
  std::vector<TextSegment> segments;
  int64_t sparse_columns = 0;  // One more than the largest index.
};

struct Failure {
  Fault fault = Fault::run;
  std::string message;
};

// From a producer on the control socket: its greeting, repeated as its heartbeat.
struct Hello {
  std::string name;
  int64_t workers = 1;  // How many leases it serves at once.
  int64_t held = 0;     // Leases that it has received and not answered yet.
};

// From a producer on the data socket.
struct Answer {
  std::string run;
  LeaseId lease = 0;
  Seconds seconds = 0;  // From receiving the lease to having the result.
  std::variant<Manifest, TextIndex, Batch, Failure> result;
};

// From the trainer. A job is sent again whenever its manifest grows.
struct Job {
  std::string run;
  Dataset dataset;
  std::optional<Manifest> manifest;
  int64_t prefetch = 1;
};

struct Leases {
  std::vector<Lease> leases;  // Empty in the trainer's heartbeat.
};

struct End {
  std::string refusal;  // Why this producer is sent away; empty when the run is over.
};

using Order = std::variant<Job, Leases, End>;

// Builds a visitor for a variant from lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace glmfeed
