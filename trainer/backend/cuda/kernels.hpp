// What each kernel works on, and the functions that launch them. All pointers are to device memory.
//
// Rows are summed a tile at a time. A tile's table has a row for each of its rows:
//
//   [1, centred dense features | slopes | losses | curvatures | weight | 1 for the row's fold]
//
// so that every dense sum is one of products of the table's columns. Levels and sparse columns stay
// out of the table. They are a row's entries, each of which has a slot and a value. So does a
// history whose spikes are sparse, which is a list of traces.
#pragma once

#include <vector>

#include "design/curve.hpp"
#include "design/used_columns.hpp"
#include "trainer/backend/cuda/device_rows.hpp"
#include "trainer/backend/cuda/runtime.hpp"
#include "trainer/query/event_rows.hpp"

namespace glmfeed::trainer::cuda {

// A thread block makes a square of at most this many products a side.
constexpr int square_side = 64;

// Kernels report bad input by setting one of these first sums to 1.
enum FaultSum { bad_code, bad_pair, fault_sums };

// What `expand_rows` finds out about a row, for itself and for later kernels.
struct RowFacts {
  static constexpr int most_ways = 2;  // Of clustering.

  const Piece* piece = nullptr;
  int64_t row = 0;          // In the piece.
  int64_t first_value = 0;  // The row's first CSR value, or the first event of its history.
  int64_t first_spike = 0;  // Among the events of the targets.
  double first_target = 0;  // Of dense targets.
  double weight = 1;
  double offset = 0;
  std::array<uint64_t, most_ways> streams{};  // Of its clusters.
  int32_t ways = 0;                           // Of clustering.
  int32_t spikes = 0;                         // The events of the targets.
  int32_t fold = 0;
  int32_t first_entry = 0;
  int32_t entries = 0;
  int32_t first_pair = 0;
};

struct Tile {
  int64_t rows = 0;
  int64_t width = 0;
  bool is_float32 = false;  // The table's type. Otherwise it is float64.
  void* table = nullptr;
  RowFacts* facts = nullptr;
};

// The entries of all rows in order, then their pairs of levels, then the pairs of their members.
// Each section has keys of its own, and the last of those is for entries that count for nothing.
struct Entries {
  uint32_t* keys = nullptr;
  uint32_t* numbers = nullptr;  // 0, 1, 2 and so on, to be sorted along with the keys.
  int32_t* rows = nullptr;
  double* values = nullptr;
  Trace* traces = nullptr;  // In the place of rows and values, with their sources as keys.
};

struct History {
  int32_t sources = 0;
  int32_t functions = 0;
  int32_t lags = 0;
  const double* basis = nullptr;
  bool is_traced = false;  // Otherwise its features are dense.
  // A tile's, in time. Their rows are the tile's.
  const Trace* traces = nullptr;
  int64_t trace_count = 0;
};

struct Section {
  int32_t first = 0;
  int32_t count = 0;
  uint32_t first_key = 0;
  uint32_t void_key = 0;
};
enum SectionKind { of_slots, of_level_pairs, of_member_pairs, section_kinds };

struct DeviceCurve {
  int32_t size = 0;
  int32_t bsplines = 0;  // 0 for a polynomial.
  int32_t pieces = 0;
  double period = 0;  // Of a cyclic spline.
  const design::Curve::Piece* piece = nullptr;
  const double* numbers = nullptr;  // A polynomial's recurrence, or a spline's functions if any.
};

struct DeviceTerm {
  int32_t first_curve_input = 0;
  int32_t multiplier_input = -1;  // Also that of a plain number.
  int32_t code_input = 0;
  bool is_in_codes = false;
  int32_t levels = 0;
  int32_t width = 1;
  int32_t curve_count = 0;
  const DeviceCurve* curves = nullptr;
  const double* means = nullptr;
};

// One thread's share of a row: a few consecutive values of a term.
constexpr int max_job_values = 8;
struct TermJob {
  int32_t term = 0;
  int32_t first = 0;  // Within the term's width.
  int32_t count = 0;
  int32_t level = 0;        // A dense job's values are 0 in the rows of any other.
  int32_t place = 0;        // A column of the table, or a position among the row's entries.
  int32_t first_slot = -1;  // That of the term, unless the job is dense.
};

// How rows turn into the dense features and the entries.
struct Expansion {
  data::Layout layout = data::Layout::dense;
  int32_t dense = 1;               // With the intercept.
  const double* centre = nullptr;  // For each dense column.
  int32_t plain = 0;               // The last dense columns, if they are the row's numbers.
  uint32_t slots = 0;

  const DeviceTerm* terms = nullptr;
  const TermJob* jobs = nullptr;
  int32_t job_count = 0;
  int32_t row_entries = 0;  // A table's.

  History history;

  // Of CSR rows, each feature is a slot. Some are dense all the same.
  const int32_t* dense_sparse_columns = nullptr;
  const uint8_t* is_dense = nullptr;  // By feature, or null if none is.
  const design::UsedColumns::Word* used = nullptr;
  int64_t used_words = 0;
};

struct DeviceCrossTable {
  int32_t major = 0;
  int32_t minor = 0;
  uint32_t major_slot = 0;  // The first of the category.
  uint32_t minor_slot = 0;
  uint32_t first_pair = 0;
  const int64_t* starts = nullptr;
  const int32_t* partners = nullptr;
};

// Members are the slots that are in some whole Hessian or working set.
struct Pairing {
  const DeviceCrossTable* tables = nullptr;
  int32_t table_count = 0;
  const int32_t* member_of = nullptr;  // By slot: -1, or a rising number.
  int32_t members = 0;
};

// The room that a row with so many entries has for the pairs of its members.
constexpr int32_t pairs_among(int64_t entries, int32_t members) {
  const int64_t most = entries < members ? entries : members;
  return static_cast<int32_t>(most * (most - 1) / 2);
}

// Where rows get their folds and clusters from.
struct Labelling {
  bool has_folds = false;
  FoldRule folds;
  const int16_t* fold_by_number = nullptr;
  bool is_by_group = false;
  const double* groups = nullptr;
  const int32_t* group_folds = nullptr;
  int64_t group_count = 0;

  bool has_clusters = false;
  uint64_t seed = 0;
  bool is_by_stretch = false;
  FoldRule stretches;
  int64_t cluster_codes = -1;  // See `codes_as_clusters`.

  int32_t weight_place = -1;  // In the table. The folds' columns follow it.
  int32_t fold_count = 0;
};

struct ExpandWork {
  Tile tile;
  RangeList ranges;
  Expansion expansion;
  Labelling labelling;
  Pairing pairing;
  Entries entries;
  std::array<Section, section_kinds> sections;
  double* faults = nullptr;
};
// Writes the facts, the dense features, the weight and fold columns, and all entries.
void expand_rows(const Stream& stream, const ExpandWork& work);

struct PredictWork {
  Tile tile;
  Entries entries;
  int32_t dense = 1;
  int32_t count = 0;
  const double* of_dense = nullptr;    // The coefficients: [dense][count],
  const double* of_slots = nullptr;    // and [slots + 1][count], or null.
  const double* of_history = nullptr;  // If it is traced: [features][count].
  History history;
  void* out = nullptr;  // Of the table's type.
  int64_t out_stride = 0;
};
void predict_rows(const Stream& stream, const PredictWork& work);

// The work for one tile.
inline PredictWork on_tile(PredictWork work, const ExpandWork& expanded) {
  work.tile = expanded.tile;
  work.entries = expanded.entries;
  work.history = expanded.expansion.history;
  return work;
}

struct LinkColumn {
  SumsWanted wanted = SumsWanted::gradient;
  int64_t target = 0;
  Coding coding;
  RowRule rule;
  FoldChoice choice;
  int32_t replicate = -1;
  int32_t curvature_place = -1;   // In the table, if it is wanted there.
  int32_t root_place = -1;        // Likewise its square root.
  int32_t multiplier_place = -1;  // For a Hessian-vector product: that of the Hessian's curvature.
};

// Query columns that one thread must take together: a softmax's classes, or a column with its
// Hessian-vector products.
struct LinkUnit {
  int32_t first = 0;
  int32_t count = 1;
  SoftmaxGroup group;  // Without classes if there is none.
};

struct LinkWork {
  Tile tile;
  bool has_events = false;
  int32_t first_slope = 0;  // The predictors lie there, and the losses `count` further on.
  int32_t count = 0;
  const LinkColumn* columns = nullptr;
  const LinkUnit* units = nullptr;
  int32_t unit_count = 0;
  const double* replicate_weights = nullptr;
  double* changes = nullptr;  // For each column, the largest |predictor| so far.
  int64_t thread_blocks = 1;  // So many fill the card.
};
// Turns the predictors into slopes, losses and curvatures.
void link_rows(const Stream& stream, const LinkWork& work);

// The product of two of the table's columns. Column 0 is 1.
struct Factor {
  int32_t first = 0;
  int32_t second = 0;
};

// The sums over rows of each left factor times each right one, row by row from `place`.
struct Square {
  int64_t left = 0;  // Positions in the list of factors.
  int64_t right = 0;
  int32_t height = 0;
  int32_t width = 0;
  int64_t place = 0;
};

struct SquareWork {
  Tile tile;
  const Factor* factors = nullptr;
  const Square* squares = nullptr;
  int64_t count = 0;
  int64_t shares = 1;  // Of the rows. A single one adds to `out`, and several each write their own.
  double* out = nullptr;
  int64_t share_stride = 0;
};
void sum_squares(const Stream& stream, const SquareWork& work);
// The same on tensor cores, about as accurately as in float32.
void sum_rough_squares(const Stream& stream, const SquareWork& work);
// Adds the sum of each column of `shares`, which lie row by row, to `out`.
void add_shares(const Stream& stream, const double* shares, int64_t rows, int64_t columns,
                double* out);

struct HistoryWork {
  // Those of one source. A left factor counts its functions from 1, and a right one is one column.
  SquareWork squares;
  int64_t source_count = 0;
  int64_t source_stride = 0;
  History history;
  const uint32_t* sources = nullptr;  // Of the traces, sorted,
  const uint32_t* numbers = nullptr;  // with the traces' positions.
};
void sum_by_source(const Stream& stream, const HistoryWork& work);

// For each key, the sum of its entries' values times a factor, from `place` on.
struct KeyedSum {
  Factor factor;
  bool squares_value = false;
  int64_t place = 0;
  // For pairs of members: each member's number in this triangle or -1. Null if all are in it.
  const int32_t* numbers = nullptr;
};

constexpr int chunk_entries = 128;  // One thread sums so many, for one KeyedSum.

struct KeyedWork {
  Tile tile;
  Entries entries;
  std::array<Section, section_kinds> sections;
  std::array<const KeyedSum*, section_kinds> sums{};
  std::array<int32_t, section_kinds> sum_counts{};
  int32_t members = 0;
  uint32_t* sorted_keys = nullptr;
  uint32_t* sorted_numbers = nullptr;
  void* sort_scratch = nullptr;
  int64_t sort_bytes = 0;
  double* carries = nullptr;  // One for each chunk and sum.
  double* out = nullptr;
};
int64_t bytes_to_sort(int64_t entries, uint32_t last_key);
// By key, and within each key in the order of the rows.
void sort_entries(const Stream& stream, const KeyedWork& work);
// Adds up each key's run of sorted entries.
void sum_by_key(const Stream& stream, const KeyedWork& work);

// The sums of one gradient of the fused kernel. Those of the features follow.
enum FusedSum { fused_loss, fused_weight, fused_slope, fused_scalars };

// The centre, the coefficients or the step, as the kernel reads them beside rows of this type.
std::vector<double> in_fused_order(std::span<const double> values, data::DType dtype);

struct FusedWork {
  RangeList ranges;  // Of fewer than 2^31 rows, which start under 4 GiB apart.
  data::DType dtype = data::DType::float64;
  bool is_float32 = false;  // The type of the products and the vectors. Only for float32 rows.
  bool has_row_terms = false;
  int32_t features = 0;
  LinkColumn column;
  const void* centre = nullptr;
  const void* coefficients = nullptr;  // Those of the features.
  const void* step = nullptr;          // The step whose largest predictor change is measured.
  double intercept = 0;
  double step_intercept = 0;
  double* change = nullptr;  // Null if there is none to measure.
  int64_t shares = 0;        // One for each thread block, which adds to it.
  double* out = nullptr;
  int64_t share_stride = 0;
};
// A loss, a gradient and a predictor change of dense rows, with one read of each value.
void sum_fused(const Stream& stream, const FusedWork& work);

// Sets a flag to 1 for each run of `batch_rows` rows in which some value is not finite. The
// matrix's rows or its columns must be contiguous.
void flag_missing(const Stream& stream, const Matrix& matrix, int64_t rows, int64_t batch_rows,
                  double* flags);

}  // namespace glmfeed::trainer::cuda
