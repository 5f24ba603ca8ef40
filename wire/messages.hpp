// The messages of the protocol that docs/protocol.md specifies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.hpp"
#include "base/compression.hpp"
#include "base/error.hpp"
#include "data/batch.hpp"
#include "data/manifest.hpp"
#include "data/row_shuffle.hpp"

namespace glmfeed::wire {

constexpr int64_t protocol_version = 1;

// How often each side speaks on the control socket when it has nothing else to say.
constexpr Seconds heartbeat_interval = 0.1;

// The most leases that are out at once.
constexpr int64_t max_prefetch = 65536;

using LeaseId = int64_t;

// Tasks: find the manifest; index the lines that start in a range of bytes; make a Slice; answer a
// query over one; hash a part of a file.
struct Describe {};

struct TextChunk {
  int64_t file = 0;
  int64_t begin = 0;
  int64_t end = 0;
  bool exact = false;  // A row is known to start at `begin`.
};

struct SumTask {
  data::Slice slice;
  std::optional<data::Share> share;  // Only this part of the slice's rows.
  int64_t query = 0;                 // These two are parcels.
  int64_t weights = 0;
  int64_t columns = 0;  // Of the query,
  int64_t length = 0;   // and of the vector that answers it.
  int64_t folds = 0;    // That its answer tells apart.
};

struct FilePart {
  int64_t file = 0;  // Counted through the manifest's files, label files and other files.
  int64_t part = 0;
};

using Task = std::variant<Describe, TextChunk, data::Slice, SumTask, FilePart>;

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
  std::vector<std::string> order;  // As in Input.
};

struct TextIndex {
  std::vector<TextSegment> segments;
  int64_t sparse_columns = 0;  // One more than the largest index.
  // Where the segments start. Unless the chunk was exact, that may be inside a quoted cell.
  std::optional<int64_t> begin;
  std::string fault;  // What is wrong with the line after the segments, if they end there.
  std::vector<LevelTally> tallies;
  int64_t empty_rows = 0;
  std::vector<std::string> warnings;
};

// The sums that answer a SumTask. What they mean is between the trainer and a QueryHandler.
struct Totals {
  int64_t rows = 0;
  double weight = 0;
  std::vector<double> losses;  // For each column of the query.
  std::vector<double> reaches;
  std::vector<Bytes> frames;  // A vector.
  int64_t saved_bytes = 0;    // By sending only some of its entries.
  int64_t row_bytes = 0;      // Of the rows that were summed.
  int64_t weightless = 0;     // These three are the batch's.
  int64_t absent_chunks = 0;
  int64_t decoded_chunks = 0;
  bool was_cached = false;
  bool is_cached = false;
  std::vector<data::FoldSize> folds;         // If the query tells folds apart.
  std::vector<std::string> missing_columns;  // These two are the batch's too.
  std::string digest;
  bool has_proportions = false;  // A binomial target of the batch lies between 0 and 1.
};

struct PartDigest {
  std::string digest;
  std::string stamp;  // Of the copy that was read.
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
  bool computes = false;   // It takes a SumTask.
  bool leaves = false;     // This is its last word.
};

// From a producer on the data socket.
struct Answer {
  std::string run;
  LeaseId lease = 0;
  Seconds seconds = 0;  // From receiving the lease to having the result.
  std::variant<data::Manifest, TextIndex, data::Batch, Totals, PartDigest, Failure> result;
  std::optional<Seconds> busy;  // The part of `seconds` that the lease did not wait for a worker.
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
  data::Dataset dataset;
  std::optional<data::Manifest> manifest;
  int64_t prefetch = 1;
  Compression compression = Compression::none;
  bool checksum = false;
  std::optional<MemoryOffer> memory;
  std::optional<int64_t> cache_bytes;  // The most that a producer may keep of batches that it sums.
  Seconds patience = 0;  // A trainer that vanishes may be back within this, to resume.
};

// A query or a version of the weights, which reaches a producer once, ahead of the leases for it.
struct Broadcast {
  int64_t id = 0;
  std::vector<Bytes> frames;
  std::vector<int64_t> keep;  // The earlier parcels that later leases may still name.
};

struct Leases {
  std::vector<Lease> leases;  // Empty in the trainer's heartbeat.
};

struct End {
  std::string refusal;  // Why this producer is sent away; empty when the run is over.
};

using Order = std::variant<Job, Leases, End, Broadcast>;

// Builds a visitor for a variant from lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace glmfeed::wire
