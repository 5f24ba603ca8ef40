// A data set as the user describes it, and the manifest that fixes what each of its batches holds.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/batch.hpp"
#include "data/cube.hpp"
#include "data/formula_spec.hpp"
#include "data/inputs.hpp"
#include "data/spike_options.hpp"

namespace glmfeed::data {

// What becomes of a row with a missing value.
enum class Missing { keep, drop, error };

constexpr std::array<std::string_view, 3> names_of(Missing /*tag*/) {
  return {"keep", "drop", "error"};
}

// How a quoted cell escapes a quote: as "" or as \". With `none`, quotes are ordinary characters.
enum class Quotes { doubled, backslash, none };

constexpr std::array<std::string_view, 3> names_of(Quotes /*tag*/) {
  return {"doubled", "backslash", "none"};
}

// How a CSV file is written. Whatever is not given is detected from its first rows.
struct CsvOptions {
  std::string delimiter;
  std::string decimal;
  std::optional<int64_t> skip_rows;    // The lines above the header.
  std::optional<int64_t> skip_footer;  // The non-blank lines below the last row.
  std::optional<Quotes> quotes;
  bool has_units_row = false;  // The line below the header holds units, not data.
};

// The layout of one CSV file, as detected by the producer that describes the data.
struct CsvDialect {
  std::string delimiter = ",";  // One character. A space stands for any run of spaces and tabs.
  int64_t header_begin = 0;
  int64_t header_line = 1;
  bool has_row_names = false;  // Each row starts with a cell that the header does not name.
};

// The rows that a fit leaves out for what they hold together with other rows.
struct LeftOutRows {
  [[nodiscard]] int64_t count() const { return separated + singletons; }
  [[nodiscard]] bool has(int64_t row) const {
    const auto place = static_cast<uint64_t>(row);
    return place / 64 < bits.size() && (bits[place / 64] >> (place % 64) & 1U) != 0;
  }
  void add(int64_t row) {
    const auto place = static_cast<uint64_t>(row);
    if (place / 64 >= bits.size()) bits.resize(place / 64 + 1);
    bits[place / 64] |= uint64_t{1} << (place % 64);
  }

  std::vector<uint64_t> bits;  // One for each row of the data set, from the lowest.
  int64_t separated = 0;
  int64_t singletons = 0;
};

// What the trainer asks for. Only producers resolve the paths.
struct Dataset {
  std::vector<std::string> paths;
  std::string format;  // Empty: go by the file names.
  std::vector<std::string> labels;
  std::vector<std::string> targets;
  std::vector<std::string> features;  // Empty: every other column.
  Missing missing = Missing::keep;
  int64_t batch_rows = 0;  // 0: as many as fill `batch_bytes`.
  int64_t batch_bytes = 8 * mebibyte;
  std::optional<SpikeOptions> spikes;
  // The columns and units are those of a fitted model, so the data may lack the model's targets,
  // and any unit that never fired.
  bool for_model = false;
  std::vector<Input> known_inputs;  // A fitted model's kinds and levels, which are kept.
  std::vector<std::string> excluded;
  std::vector<std::string> categorical;
  bool keep_all_levels = false;
  std::string weight;  // Each of these names a column or an array, or is empty.
  std::string offset;
  std::string exposure;
  CsvOptions csv;
  std::string group;
  // For the caller's own training loop: a batch is one block, and a recording's features are dense.
  bool as_arrays = false;
  std::vector<std::string> na_values;  // More spellings of a missing value.
  bool are_files_live = false;  // The user vouches that files of a Delta or Iceberg table are live.
  bool for_inspection = false;  // The data is only described, so an id column is no error.
  std::optional<FormulaSpec> formula;
  std::string cluster;  // Each names a column, several joined by ":", or an array, or is empty.
  std::string second_cluster;
  std::vector<std::string> kept;  // Columns whose cells come with each batch, as they are written.
  LeftOutRows left_out;
  std::optional<PatchOptions> patches;

  // The column or array that is named for `role`, one of `row_roles`.
  [[nodiscard]] const std::string& named_for(Role role) const {
    if (role == Role::group) return group;
    if (is_cluster(role)) return role == Role::cluster ? cluster : second_cluster;
    return role == Role::weight ? weight : role == Role::offset ? offset : exposure;
  }
  std::string& named_for(Role role) {
    return const_cast<std::string&>(std::as_const(*this).named_for(role));
  }
};

// The path of a data set whose batches come from the user's function.
constexpr std::string_view external_name = "external:";

struct FileEntry {
  std::string path;
  int64_t bytes = 0;
  int64_t rows = 0;
  int64_t text_begin = 0;  // Text only: the offset and the line at which the rows start.
  int64_t first_line = 1;
  int64_t chunk_rows = 0;  // Rows that are stored and decoded together, or 0.
  // Text that is compressed, is UTF-16 or has CR line ends. Offsets then refer to the unpacked
  // text, whose size is found by indexing, or earlier if a footer was measured.
  bool packed = false;
  int64_t unpacked_bytes = 0;
  int64_t footer_bytes = 0;  // Bytes at the end of the text that hold no rows.
  std::string tensor;        // In `other_files`: the tensor that this array belongs to.
  std::string digest;        // A hash of the content, or of samples of it. Empty if unknown.
  bool is_sampled = false;  // `digest` covers only samples: it can show a change, not rule one out.
  std::string content;      // If sampled: a hash of every byte, once the run has needed it.
  std::string stamp;        // Identifies a stored copy that is known to have this content.
  std::optional<CsvDialect> dialect;

  [[nodiscard]] int64_t text_end() const { return packed ? unpacked_bytes : bytes; }
  // Where the footer starts, or `max_count` while the size of the text is not known.
  [[nodiscard]] int64_t rows_end() const {
    return packed && unpacked_bytes == 0 ? max_count : text_end() - footer_bytes;
  }
};

// Where a batch lies in a text file: `rows` rows, after skipping `skip` from offset `begin`.
struct TextSpan {
  int64_t file = 0;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t line = 0;  // The line at `begin`.
  int64_t skip = 0;
  int64_t rows = 0;
};

struct Manifest {
  std::string format;
  Schema schema;
  std::vector<std::string> feature_names;  // Empty if the data has no names.
  std::vector<std::string> target_names;
  std::vector<FileEntry> files;
  std::vector<FileEntry> label_files;
  std::vector<FileEntry> other_files;  // Intervals, covariates, and arrays of weights or offsets.
  std::vector<Input> inputs;           // A table's columns. For arrays, only `row_roles`.
  bool keep_all_levels = false;        // Otherwise a category's first level is the reference level.
  std::vector<std::string> warnings;
  std::vector<std::string> notes;  // What the user should know about how the data was read.
  // A text file has 0 rows until it is indexed, and then one span for each batch. Any other file,
  // or each of its spans of rows, is cut into batches of `batch_rows`. No batch crosses two files.
  bool text = false;
  int64_t batch_rows = 0;
  std::vector<TextSpan> spans;
  int64_t empty_rows = 0;     // Lines of only delimiters, which do not count as rows.
  int64_t sparse_values = 0;  // Stored values in all CSR rows, or events in all tensors.
  // For a spike recording, "x" and "y" are events, with a column and a name for each unit. All rows
  // are credited to the first file, and `stretches` gives their times.
  Nanoseconds bin_ns = 0;
  Basis basis;
  std::vector<Covariate> covariates;
  std::vector<Stretch> stretches;
  int64_t checksum = 0;  // A hash of the binned spikes, which each producer compares with its own.
  bool hashes_batches = false;  // Each batch comes with its digest.
  std::optional<FormulaSpec> formula;
  // What the formula makes of the inputs, and what then travels in their place. Empty until the
  // inputs are settled. Crossed categories do not list their levels.
  std::vector<Input> derived_inputs;
  // For patches, each file is a variable, each batch one of its pieces, and each row a byte. Only
  // the trainer reads `batch_rows`, which then counts patches.
  std::optional<Cube> cube;

  [[nodiscard]] const std::vector<Input>& sent_inputs() const {
    return derived_inputs.empty() ? inputs : derived_inputs;
  }
  [[nodiscard]] bool is_table() const { return find_input(inputs, Role::feature) != nullptr; }
  [[nodiscard]] bool is_recording() const { return basis.lags > 0; }
  [[nodiscard]] bool has_offsets() const {
    return find_tensor(schema, offsets_name) >= 0 || find_tensor(schema, exposures_name) >= 0;
  }
  // Sets the schema and the names of a table, or the width of a recording's covariates, from the
  // inputs that are sent.
  void lay_out_table();
  // Sets the schema and the files' rows from the pieces of the cube.
  void lay_out_cube();
  [[nodiscard]] int64_t rows() const;
  // The rows that a user sees, which for a cube are its patches.
  [[nodiscard]] int64_t given_rows() const { return cube ? cube->rows() : rows(); }
  // The tensor bytes of one pass, apart from the last CSR offset of each block.
  [[nodiscard]] int64_t bytes() const { return bytes_of(rows(), sparse_values); }
  [[nodiscard]] int64_t bytes_of(int64_t rows, int64_t sparse_values) const;
  // A recording's feature names, grouped by source unit and then by covariate.
  [[nodiscard]] std::vector<std::vector<std::string>> design_names() const;
  // The start time of the bin that is row `row` of a recording.
  [[nodiscard]] Nanoseconds row_time(int64_t row) const;
  // The rows for each batch that `dataset` asks for, taking every row to be of the mean size.
  [[nodiscard]] int64_t dense_batch_rows(const Dataset& dataset) const;
  // Throws unless every count is in range, so that a peer's manifest is safe to compute with.
  void check() const;
};

struct BatchPlace {
  int64_t file = 0;
  int64_t file_row = 0;   // The batch's first row within its file.
  int64_t first_row = 0;  // The same row within the data set.
  int64_t rows = 0;
};

// A manifest with the look-ups between batches, rows and files.
class Catalog {
 public:
  explicit Catalog(Manifest manifest);

  [[nodiscard]] const Manifest& manifest() const { return manifest_; }
  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t batches() const { return batches_; }
  [[nodiscard]] BatchPlace place(int64_t batch) const;
  [[nodiscard]] Slice whole(int64_t batch) const { return {batch, 0, place(batch).rows}; }
  // The row of the data set at which a slice starts.
  [[nodiscard]] int64_t first_row_of(const Slice& slice) const {
    return place(slice.batch).first_row + slice.first_row;
  }
  [[nodiscard]] int64_t batch_of_row(int64_t row) const;
  // Appends the slices that make up a range of the data set's rows.
  void add_slices(int64_t first_row, int64_t end_row, std::vector<Slice>& slices) const;
  // Identifies the chunk or row group in which a slice starts, if that is larger than the slice.
  // One producer should read all slices of a group, so that it is decoded once.
  [[nodiscard]] std::optional<int64_t> group_of(const Slice& slice) const;
  [[nodiscard]] int64_t largest_group() const;  // In batches.
  // Exact for dense rows. Sparse rows are taken to be of the mean size.
  [[nodiscard]] int64_t largest_batch_bytes() const;
  // Names a cell for a message: `claims.csv:41: column "age"`, or `x.npy: row 7, column 2`.
  [[nodiscard]] std::string name_cell(const Batch& batch, int tensor, int64_t row,
                                      int64_t column) const;

 private:
  // Consecutive batches of one size in one file. The last may be short.
  struct Run {
    int64_t first_batch;
    int64_t batch_rows;
    BatchPlace place;
  };

  [[nodiscard]] const Run& run_of(int64_t batch) const;

  Manifest manifest_;
  std::vector<Run> runs_;
  int64_t rows_ = 0;
  int64_t batches_ = 0;
};

}  // namespace glmfeed::data
