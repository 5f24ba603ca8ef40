#include "data/manifest.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace glmfeed::data {
namespace {

void require(bool holds, std::string_view what) {
  if (!holds) throw run_error("the manifest has {}", what);
}

bool is_count(int64_t value) { return value >= 0 && value <= max_count; }

void check_files(const std::vector<FileEntry>& files) {
  int64_t rows = 0;
  for (const FileEntry& file : files) {
    require(is_count(file.bytes) && is_count(file.rows) && is_count(rows += file.rows) &&
                is_count(file.first_line) && is_count(file.chunk_rows) && file.text_begin >= 0 &&
                is_count(file.unpacked_bytes) && is_count(file.footer_bytes) &&
                (file.packed || file.text_begin <= file.bytes),
            "a file's size out of range");
    const CsvDialect dialect = file.dialect.value_or(CsvDialect{});
    require(dialect.delimiter.size() == 1 && is_count(dialect.header_begin) &&
                is_count(dialect.header_line),
            "a dialect out of range");
  }
}

void check_names(const std::vector<std::string>& names, const Schema& schema,
                 std::string_view tensor) {
  const int position = find_tensor(schema, tensor);
  require(names.empty() || (position >= 0 && std::ssize(names) == schema[position].columns()),
          "more or fewer names than columns");
}

void check_recording(const Manifest& manifest) {
  manifest.basis.check();
  int64_t covariate_features = 0;
  for (const Covariate& covariate : manifest.covariates) {
    covariate.basis.check();
    covariate_features += covariate.features();
  }
  int64_t rows = 0;
  for (const Stretch& stretch : manifest.stretches) {
    const double end = seconds_of(stretch.start_ns) +
                       static_cast<double>(stretch.rows) * seconds_of(manifest.bin_ns);
    require(is_count(stretch.rows) && is_count(rows += stretch.rows) && manifest.bin_ns > 0 &&
                seconds_of(stretch.start_ns) >= -max_seconds && end <= 1.1 * max_seconds,
            "a stretch out of range");
  }
  const bool is_recording = manifest.is_recording();
  require(rows == (is_recording ? manifest.rows() : 0), "stretches that do not add up to its rows");
  for (const TensorType& type : manifest.schema) {
    const bool is_units = type.name == features_name || type.name == targets_name;
    require((type.layout == Layout::events) == (is_recording && is_units),
            "events without a basis, or a basis without events");
    if (!is_recording) continue;
    require(is_units ? type.columns() * manifest.basis.functions <= max_columns
                     : type.layout == Layout::dense,
            "too many units, or covariates that are not dense");
  }
  const int c = is_recording ? find_tensor(manifest.schema, covariates_name) : -1;
  require(!manifest.derived_inputs.empty() ||
              covariate_features == (c < 0 ? 0 : manifest.schema[c].columns()),
          "covariates that are not the columns of \"c\"");
  const auto is_named = [&](const TensorType& type) {
    return type.name != features_name || type.columns() == std::ssize(manifest.feature_names);
  };
  require(!is_recording || (!manifest.text && std::ranges::all_of(manifest.schema, is_named)),
          "units without names");
}

void check_inputs(const Manifest& manifest) {
  int64_t features = 0;
  require(
      manifest.formula ? is_count(manifest.formula->row_values) : manifest.derived_inputs.empty(),
      "a formula out of range");
  require(std::ranges::all_of(manifest.inputs, &Input::has_valid_fill), "a fill that is no level");
  for (const Input& input : manifest.sent_inputs()) {
    require(find_tensor(manifest.schema, input.tensor()) >= 0, "an input without its tensor");
    require(!input.is_coded() || !is_row_term(input.tensor()), "levels of a weight or an offset");
    features += std::ssize(input.levels) + 1;
  }
  require(features <= max_columns, "too many levels");
  const bool has_codes = find_tensor(manifest.schema, codes_name) >= 0;
  for (const TensorType& type : manifest.schema) {
    const auto inputs = std::ranges::count(manifest.sent_inputs(), type.name, &Input::tensor);
    const bool is_encoded = has_codes && (type.name == codes_name || type.name == features_name);
    if (!is_row_term(type.name) && !is_encoded && inputs == 0) continue;
    require(type.layout == Layout::dense &&
                type.columns() == (is_row_term(type.name) ? 1 : inputs) &&
                (type.name != codes_name || type.dtype == DType::int32) &&
                manifest.is_recording() == (type.name == covariates_name),
            "inputs that are not the columns of their tensors");
  }
  require(!has_codes || find_tensor(manifest.schema, features_name) >= 0, "codes without \"x\"");
}

void check_cube(const Manifest& manifest) {
  if (!manifest.cube) return;
  manifest.cube->check();
  const auto is_laid_out = [](const FileEntry& file, const CubeVariable& variable) {
    return file.chunk_rows == variable.piece_bytes() &&
           file.rows == product(variable.piece_grid()) * file.chunk_rows;
  };
  require(std::ranges::equal(manifest.files, manifest.cube->variables, is_laid_out) &&
              manifest.schema == Schema{{std::string(features_name), DType::uint8}} &&
              manifest.spans.empty() && !manifest.text,
          "files that are not the pieces of its cube");
}

// Whether the spans are ranges of rows that are decoded together, such as Parquet's row groups.
bool has_row_spans(const Manifest& manifest) { return !manifest.text && !manifest.spans.empty(); }

// Turns a row of several concatenated arrays into the path of its file and the row within that.
void locate(const std::vector<FileEntry>& files, std::string_view tensor, std::string& path,
            int64_t& row) {
  for (const FileEntry& file : files) {
    if (file.tensor != tensor) continue;
    path = file.path;
    if (row < file.rows) break;
    row -= file.rows;
  }
}

}  // namespace

void Manifest::lay_out_table() {
  if (is_recording()) {
    schema.back().row_shape = {std::ssize(sent_inputs())};
    return;
  }
  schema = {{std::string(features_name), DType::float64, Layout::dense, {0}}};
  feature_names.clear();
  target_names.clear();
  for (const std::string_view name :
       {features_name, targets_name, codes_name, weights_name, offsets_name, exposures_name,
        groups_name, clusters_name, second_clusters_name}) {
    for (const Input& input : sent_inputs()) {
      if (input.tensor() != name) continue;
      if (schema.back().name != name) {
        const DType dtype = name == codes_name ? DType::int32 : DType::float64;
        schema.push_back({std::string(name), dtype, Layout::dense, {0}});
      }
      ++schema.back().row_shape[0];
      if (name == features_name) feature_names.push_back(input.name);
      if (name == targets_name) target_names.push_back(input.name);
    }
  }
}

void Manifest::lay_out_cube() {
  cube.value().check();
  schema = {{std::string(features_name), DType::uint8}};
  for (size_t i = 0; i < files.size(); ++i) {
    const CubeVariable& variable = cube->variables.at(i);
    files[i].chunk_rows = variable.piece_bytes();
    files[i].rows = product(variable.piece_grid()) * variable.piece_bytes();
  }
}

int64_t Manifest::rows() const {
  int64_t total = 0;
  for (const FileEntry& file : files) total += file.rows;
  return total;
}

int64_t Manifest::bytes_of(int64_t rows, int64_t sparse_values) const {
  constexpr int64_t event_bytes = 16;
  int64_t total = is_recording() ? sparse_values * event_bytes : 0;
  for (const TensorType& type : schema) {
    if (type.layout == Layout::events) continue;
    total += type.layout == Layout::dense
                 ? rows * type.dense_row_bytes()
                 : rows * size_of(DType::int64) +
                       sparse_values * (size_of(type.dtype) + size_of(DType::int32));
  }
  return total;
}

int64_t Manifest::dense_batch_rows(const Dataset& dataset) const {
  if (dataset.batch_rows > 0) return dataset.batch_rows;
  if (cube) return std::max<int64_t>(1, dataset.batch_bytes / cube->patch_bytes());
  const int64_t row_bytes = std::max(bytes_of(1, sparse_values / std::max<int64_t>(1, rows())),
                                     formula ? formula->row_values * size_of(DType::float64) : 0);
  return std::max<int64_t>(1, dataset.batch_bytes / std::max<int64_t>(1, row_bytes));
}

std::vector<std::vector<std::string>> Manifest::design_names() const {
  std::vector<std::vector<std::string>> groups;
  const auto add = [&](const std::string& name, int64_t functions) {
    std::vector<std::string>& names = groups.emplace_back(functions == 0 ? 1 : 0, name);
    for (int64_t k = 0; k < functions; ++k) names.push_back(fmt::format("{}[{}]", name, k));
  };
  for (const std::string& id : feature_names) add(id, basis.functions);
  for (const Covariate& column : covariates) add(column.name, column.basis.functions);
  return groups;
}

Nanoseconds Manifest::row_time(int64_t row) const {
  for (const Stretch& stretch : stretches) {
    if (row < stretch.rows) return stretch.start_ns + row * bin_ns;
    row -= stretch.rows;
  }
  return 0;
}

void Manifest::check() const {
  require(!schema.empty() && !files.empty(), "no tensors or no files");
  for (const TensorType& type : schema) type.check();
  check_names(feature_names, schema, features_name);
  check_names(target_names, schema, targets_name);
  check_files(files);
  check_files(label_files);
  check_files(other_files);
  check_recording(*this);
  check_inputs(*this);
  check_cube(*this);
  require(is_count(sparse_values), "a count of values out of range");
  require(static_cast<double>(rows()) * static_cast<double>(bytes_of(1, 0)) < 0x1p62,
          "more than 4 EiB of rows");
  require(text || (batch_rows > 0 && is_count(batch_rows)), "no batch size");
  int64_t span_rows = 0;
  for (const TextSpan& span : spans) {
    require(span.file >= 0 && span.file < std::ssize(files) && span.begin >= 0 &&
                span.begin <= span.end &&
                span.end <= (text ? files[span.file].text_end() : files[span.file].rows) &&
                is_count(span.line) && is_count(span.skip) && span.rows > 0 &&
                is_count(span.rows) && is_count(span_rows += span.rows),
            "a span outside its file");
  }
  require(span_rows == (text || !spans.empty() ? rows() : 0),
          "spans that do not add up to its rows");
}

Catalog::Catalog(Manifest manifest) : manifest_(std::move(manifest)) {
  manifest_.check();
  const auto add = [&](int64_t file, int64_t rows, int64_t batch_rows) {
    const bool same_file = !runs_.empty() && runs_.back().place.file == file;
    const int64_t file_row = same_file ? runs_.back().place.file_row + runs_.back().place.rows : 0;
    runs_.push_back({batches_, batch_rows, {file, file_row, rows_, rows}});
    batches_ += (rows + batch_rows - 1) / batch_rows;
    rows_ += rows;
  };
  for (const TextSpan& span : manifest_.spans) {
    add(span.file, span.rows, manifest_.text ? span.rows : manifest_.batch_rows);
  }
  for (int64_t file = 0; manifest_.spans.empty() && file < std::ssize(manifest_.files); ++file) {
    const FileEntry& entry = manifest_.files[file];
    if (entry.rows > 0)
      add(file, entry.rows, manifest_.cube ? entry.chunk_rows : manifest_.batch_rows);
  }
}

const Catalog::Run& Catalog::run_of(int64_t batch) const {
  return *std::prev(std::ranges::upper_bound(runs_, batch, {}, &Run::first_batch));
}

BatchPlace Catalog::place(int64_t batch) const {
  if (batch < 0 || batch >= batches_) throw run_error("there is no batch {}", batch);
  const Run& run = run_of(batch);
  const int64_t before = (batch - run.first_batch) * run.batch_rows;
  return {run.place.file, run.place.file_row + before, run.place.first_row + before,
          std::min(run.batch_rows, run.place.rows - before)};
}

int64_t Catalog::batch_of_row(int64_t row) const {
  const Run& run = *std::prev(
      std::ranges::upper_bound(runs_, row, {}, [](const Run& r) { return r.place.first_row; }));
  return run.first_batch + (row - run.place.first_row) / run.batch_rows;
}

void Catalog::add_slices(int64_t first_row, int64_t end_row, std::vector<Slice>& slices) const {
  for (int64_t row = first_row; row < end_row; row += slices.back().rows) {
    const int64_t batch = batch_of_row(row);
    const BatchPlace own = place(batch);
    slices.push_back(
        {batch, row - own.first_row, std::min(end_row, own.first_row + own.rows) - row});
  }
}

std::optional<int64_t> Catalog::group_of(const Slice& slice) const {
  const BatchPlace where = place(slice.batch);
  if (has_row_spans(manifest_)) {
    const Run& run = run_of(slice.batch);
    return run.place.rows > slice.rows ? std::optional(run.place.first_row) : std::nullopt;
  }
  const int64_t chunk_rows = manifest_.files[where.file].chunk_rows;
  if (chunk_rows <= slice.rows) return std::nullopt;
  return where.first_row + slice.first_row - (where.file_row + slice.first_row) % chunk_rows;
}

int64_t Catalog::largest_group() const {
  int64_t most = 1;
  for (const Run& run : runs_) {
    const int64_t rows = has_row_spans(manifest_)
                             ? run.place.rows
                             : std::min(run.place.rows, manifest_.files[run.place.file].chunk_rows);
    most = std::max(most, (rows + run.batch_rows - 1) / run.batch_rows);
  }
  return most;
}

int64_t Catalog::largest_batch_bytes() const {
  int64_t rows = 0;
  for (const Run& run : runs_) rows = std::max(rows, std::min(run.batch_rows, run.place.rows));
  const double share = static_cast<double>(rows) / static_cast<double>(std::max<int64_t>(1, rows_));
  return manifest_.bytes_of(
      rows, static_cast<int64_t>(share * static_cast<double>(manifest_.sparse_values)));
}

std::string Catalog::name_cell(const Batch& batch, int tensor, int64_t row, int64_t column) const {
  const BatchPlace where = place(batch.slice.batch);
  const TensorType& type = batch.schema[tensor];
  const bool is_target = type.name == targets_name;
  std::string path = manifest_.files[where.file].path;
  int64_t position = batch.position_of(row);
  if (manifest_.is_recording() && !manifest_.other_files.empty()) {  // Only a covariate can be bad.
    const Input* input = find_input(manifest_.sent_inputs(), type.name, column);
    const auto owner = std::ranges::find_if(manifest_.covariates, [&](const Covariate& covariate) {
      return (column -= covariate.features()) < 0;
    });
    return fmt::format("{}: column \"{}\" for the bin at {} s", manifest_.other_files.back().path,
                       input != nullptr ? input->name : owner->name,
                       seconds_of(manifest_.row_time(position)));
  }
  if (manifest_.text) {
    const auto& names = is_target ? manifest_.target_names : manifest_.feature_names;
    const Input* input = find_input(manifest_.sent_inputs(), type.name, column);
    if (input != nullptr || column < std::ssize(names)) {
      return fmt::format("{}:{}: column \"{}\"", path, position,
                         printable(input != nullptr ? input->name : names[column], 200));
    }
    return is_target ? fmt::format("{}:{}: the label", path, position)
                     : fmt::format("{}:{}: index {}", path, position, column);
  }
  // For array formats, `inputs` lists only arrays that lie in files of their own.
  const bool is_table = manifest_.label_files.empty() && manifest_.other_files.empty();
  if (const Input* input =
          is_table ? find_input(manifest_.sent_inputs(), type.name, column) : nullptr) {
    return fmt::format("{}: row {}, column \"{}\"", path, position, printable(input->name, 200));
  }
  if (is_target && !manifest_.label_files.empty()) {
    locate(manifest_.label_files, "", path, position += where.first_row - where.file_row);
  } else if (std::ranges::count(manifest_.other_files, type.name, &FileEntry::tensor) > 0) {
    locate(manifest_.other_files, type.name, path, position += where.first_row - where.file_row);
  }
  return type.row_shape.empty() ? fmt::format("{}: row {}", path, position)
                                : fmt::format("{}: row {}, column {}", path, position, column);
}

}  // namespace glmfeed::data
