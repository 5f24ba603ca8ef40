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

// The time between heartbeats, which each side sends on the control socket when it is idle.
constexpr Seconds heartbeat_interval = 0.1;

// The limit on outstanding leases.
constexpr int64_t max_prefetch = 65536;

using LeaseId = int64_t;

// The tasks that a lease can carry. Describe finds the manifest. TextChunk indexes the lines that
// start in a range of bytes. Slice reads those rows. SumTask answers a query over a slice. FilePart
// hashes a part of a file.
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
  int64_t query = 0;                 // The id of the Broadcast that holds the query.
  int64_t coefficients = 0;          // The id of the Broadcast that holds the coefficients.
  int64_t columns = 0;               // The number of columns in the query.
  int64_t length = 0;                // The length of the vector of sums that answers it.
  int64_t folds = 0;                 // The number of folds that the answer counts separately.
};

struct FilePart {
  int64_t file = 0;  // An index into `all_files(manifest)`.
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

// Whole lines of text, which start where the previous segment ends.
struct TextSegment {
  int64_t bytes = 0;
  int64_t lines = 0;
  int64_t rows = 0;
  int64_t sparse_values = 0;
};

// What a chunk holds in a column whose kind or levels are not known yet.
struct LevelTally {
  std::vector<std::string> levels;  // At most one more than the column may have.
  int64_t numbers = 0;  // Cells that hold a number. `words` counts those that hold other text.
  int64_t words = 0;
  std::vector<std::string> order;  // The declared orders; see `end_of_order`.
};

struct TextIndex {
  std::vector<TextSegment> segments;
  int64_t sparse_columns = 0;  // One more than the largest index.
  // Where the segments start. Unless the chunk was exact, that may be inside a quoted cell.
  std::optional<int64_t> begin;
  std::string fault;  // The error in the line after the segments, if one stopped the indexing.
  std::vector<LevelTally> tallies;
  int64_t empty_rows = 0;
  std::vector<std::string> warnings;
};

// The sums that answer a SumTask. Only the trainer and a QueryHandler know what they mean.
struct Totals {
  int64_t rows = 0;
  double weight = 0;
  // For each column of the query, its loss and the largest change of a linear predictor.
  std::vector<double> losses;
  std::vector<double> max_predictor_changes;
  std::vector<Bytes> frames;  // The vector of sums; see vector_frames.hpp.
  int64_t saved_bytes = 0;    // Bytes saved by sending only some of its entries.
  int64_t row_bytes = 0;      // The size of the rows that were summed.
  int64_t weightless = 0;     // This and the chunk counts are copied from the Batch.
  int64_t absent_chunks = 0;
  int64_t decoded_chunks = 0;
  bool was_cached = false;
  bool is_cached = false;
  std::vector<data::FoldSize> folds;         // Empty unless the query counts folds.
  std::vector<std::string> missing_columns;  // This and `digest` are copied from the Batch.
  std::string digest;
  bool has_proportions = false;  // A binomial target in the batch lies strictly between 0 and 1.
  bool is_rounded = false;       // The query's early columns were summed in float32.
};

struct PartDigest {
  std::string digest;
  std::string stamp;  // The FileEntry::stamp of the copy that was read.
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
  std::string attachment;  // Its id at the trainer's shared memory, once it has connected.
  bool computes = false;   // It accepts a SumTask.
  bool leaves = false;     // This is its last message.
  bool seals = false;      // It accepts a Sealing.
};

// From a producer on the data socket.
struct Answer {
  std::string run;
  LeaseId lease = 0;
  Seconds seconds = 0;  // The time from receiving the lease to having the result.
  std::variant<data::Manifest, TextIndex, data::Batch, Totals, PartDigest, Failure> result;
  std::optional<Seconds> busy;  // `seconds` less the time spent waiting for a worker.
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
  bool takes_bundles = false;
  Seconds patience = 0;  // How long to wait for a trainer that vanishes, since it may resume.
};

// A query or a version of the coefficients. It is sent to a producer once, before the leases that
// name it.
struct Broadcast {
  int64_t id = 0;
  std::vector<Bytes> frames;
  std::vector<int64_t> keep;  // The ids of earlier broadcasts that later leases may still name.
};

struct Leases {
  std::vector<Lease> leases;  // Empty in the trainer's heartbeat.
};

struct End {
  std::string refusal;  // Why this producer is sent away; empty when the run is over.
};

// The way to the sealed data socket. It is sent only under CURVE, ahead of a producer's first job.
struct Sealing {
  int64_t port = 0;
  int64_t id = 0;
  std::string secret;  // For this one connection to the control socket.
};

using Order = std::variant<Job, Leases, End, Broadcast, Sealing>;

// Builds a visitor for a variant from lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace glmfeed::wire
