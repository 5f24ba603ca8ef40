#include "producer/formats/csv/columns.hpp"

#include <cmath>
#include <set>
#include <span>

#include "producer/formats/table/input_choice.hpp"

namespace glmfeed::producer {
namespace {

// The first rows of this many files decide which columns are numeric.
constexpr size_t max_sampled_files = 4;

// A column may start with true and false, and later hold letters that cannot be booleans, such as N
// beside F. So the index pass decides its kind. The two levels record what the first rows showed.
void leave_booleans_undecided(const data::Dataset& dataset, data::Manifest& manifest) {
  if (follows_model(dataset)) return;
  for (data::Input& input : manifest.inputs) {
    if (input.kind != data::InputKind::truth || input.role > data::Role::target) continue;
    input.kind = data::InputKind::undecided;
    input.levels = {"false", "true"};
  }
}

}  // namespace

data::Manifest describe_csv(const data::Dataset& asked, const std::vector<std::string>& files,
                            const Root& root) {
  data::Manifest manifest{.keep_all_levels = asked.keep_all_levels, .text = true};
  std::vector<ColumnSample> samples;
  std::set<size_t> with_commas;  // The inputs that have a decimal comma in any file.
  InputChoice choice(asked, manifest);
  for (size_t i = 0; i < files.size(); ++i) {
    const TextFile file(File(root, files[i]));
    // A job with nothing to write may leave an empty shard.
    const bool may_be_empty = !manifest.files.empty() || i + 1 < files.size();
    if (may_be_empty && file.read(file.entry().text_begin, 1).size() == 0) continue;
    const CsvHeader header(file, find_dialect(file, asked), asked);
    choice.add(header);
    samples.resize(manifest.inputs.size());
    const size_t count = manifest.files.size();
    manifest.files.push_back(header.measure_footer(file, asked.csv.skip_footer.value_or(0), root));
    if (count % (1 + (files.size() - 1) / max_sampled_files) != 0) continue;
    const std::vector<ColumnSample> columns =
        sample_columns(file, header, manifest.files.back().rows_end());
    for (size_t input = 0; const int64_t position : positions_of(manifest.inputs, header)) {
      if (columns[position].point_votes < 0) with_commas.insert(input);
      samples[input++].add(columns[position]);
    }
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    data::Input& input = manifest.inputs[i];
    const bool is_label = samples[i].is_key && input.role == data::Role::feature;
    infer_kind(input, is_label ? data::InputKind::category : samples[i].kind(), asked);
    if (input.kind == data::InputKind::number && with_commas.contains(i))
      input.decimal_comma = true;
  }
  leave_booleans_undecided(asked, manifest);
  manifest.lay_out_table();
  return manifest;
}

CsvColumns::CsvColumns(const TextFile& file, const data::FileEntry& entry,
                       const data::Dataset& asked, const data::Manifest& described)
    : CsvHeader(file, entry.dialect ? *entry.dialect : find_dialect(file, asked), asked),
      dataset(asked),
      manifest(described) {
  const std::vector<const data::Input*> inputs = inputs_by_column(manifest.inputs, *this);
  for (const NumberFormat& format : number_formats(file, *this, dataset.csv, inputs)) {
    cells.push_back({inputs[cells.size()], format});
  }
  for (Cell& key : std::span(cells).subspan(own_columns())) key.format = {'.', true};
}

bool CsvColumns::is_dropped(std::string_view record) const {
  std::vector<std::string_view> written = own_cells(record);
  if (std::ssize(written) < own_columns()) return true;
  written.insert(written.end(), key_cells().begin(), key_cells().end());
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto& [input, format] = cells[i];
    if (input == nullptr || input->fill) continue;
    if (is_missing_word(written[i])) return true;
    if (input->is_coded() || input->kind == data::InputKind::hashed) continue;
    const std::string_view content = cell_content(written[i]);
    if (is_missing_number(content)) return true;
    if (input->role != data::Role::weight && marks().values().empty()) continue;
    const double value = format.read(content).value_or(NAN);
    if (marks().has_value(value) || (input->role == data::Role::weight && value == 0)) return true;
  }
  return false;
}

}  // namespace glmfeed::producer
