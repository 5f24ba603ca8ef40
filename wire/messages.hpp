// The messages of the protocol that docs/protocol.md specifies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "wire/batch.hpp"
#include "wire/clock.hpp"
#include "wire/compression.hpp"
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
  bool exact = false;  // A row is known to start at `begin`.
};

using Task = std::variant<Describe, TextChunk, Slice>;

// A range of the trainer's shared memory.
struct SlotPlace {
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Lease {
  LeaseId id = 0;
  Task task;
  std::optional<SlotPlace> slot;  // Where the batch's frames may be written instead of sent.
};

// Whole lines of text, from the end of the segment before.
struct TextSegment {
  int64_t bytes = 0;
  int64_t lines = 0;
  int64_t rows = 0;
  int64_t sparse_values = 0;
};

// What a chunk holds in a column that is open.
struct LevelTally {
  std::vector<std::string> levels;  // At most one more than the column may have.
  int64_t numbers = 0;              // Cells.
  int64_t words = 0;
};

struct TextIndex {
  std::vector<TextSegment> segments;
  int64_t sparse_columns = 0;  // One more than the largest index.
  // Where the segments start. Unless the chunk was exact, that may be inside a quoted cell.
  std::optional<int64_t> begin;
  std::string fault;  // What is wrong with the line after the segments, if they end there.
  std::vector<LevelTally> tallies;
  int64_t empty_rows = 0;
};

struct Failure {
  Fault fault = Fault::run;
  std::string message;
};

// From a producer on the control socket: its greeting, repeated as its heartbeat.
struct Hello {
  std::string name;
  int64_t workers = 1;     // How many leases it serves at once.
  int64_t held = 0;        // Leases that it has received and not answered yet.
  std::string attachment;  // Its name at the shared memory, if it has reached that.
};

// From a producer on the data socket.
struct Answer {
  std::string run;
  LeaseId lease = 0;
  Seconds seconds = 0;  // From receiving the lease to having the result.
  std::variant<Manifest, TextIndex, Batch, Failure> result;
};

// Where a producer on the trainer's host gets the shared memory.
struct MemoryOffer {
  std::string socket;
  std::string secret;
  bool required = false;  // A producer that cannot reach it must leave.
};

// From the trainer. A job is sent again whenever its manifest grows.
struct Job {
  std::string run;
  Dataset dataset;
  std::optional<Manifest> manifest;
  int64_t prefetch = 1;
  Compression compression = Compression::none;
  bool checksum = false;
  std::optional<MemoryOffer> memory;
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
