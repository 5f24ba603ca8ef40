#include "producer/csv/columns.hpp"

#include <set>

#include "producer/csv/footer.hpp"
#include "producer/table/input_choice.hpp"

namespace glmfeed {
namespace {

// Their first rows decide which columns are numbers.
constexpr size_t max_sampled_files = 4;

CsvHeader header_of(const TextFile& file, const Dataset& dataset) {
  std::vector<std::string> expected;
  for (const auto* names :
       {&dataset.targets, &dataset.features, &dataset.categorical, &dataset.excluded}) {
    expected.insert(expected.end(), names->begin(), names->end());
  }
  for (const Role role : row_roles) {
    if (!dataset.named_for(role).empty()) expected.push_back(dataset.named_for(role));
  }
  return {file, dataset.csv, expected};
}

}  // namespace

Manifest describe_csv(const Dataset& asked, const std::vector<std::string>& files,
                      const Root& root) {
  Manifest manifest{.keep_all_levels = asked.keep_all_levels, .text = true};
  std::vector<ColumnSample> samples;
  std::set<size_t> with_commas;  // The inputs that have a decimal comma in any file.
  std::optional<InputChoice> choice;
  for (size_t i = 0; i < files.size(); ++i) {
    const TextFile file(File(root, files[i]));
    // A job with nothing to write may leave an empty shard.
    const bool may_be_empty = !manifest.files.empty() || i + 1 < files.size();
    if (may_be_empty && file.read(file.entry().text_begin, 1).size() == 0) continue;
    const CsvHeader header = header_of(file, asked);
    if (!choice) {
      manifest.inputs = choice.emplace(asked, header).inputs();
      samples.resize(manifest.inputs.size());
    }
    const size_t count = manifest.files.size();
    manifest.files.push_back(header.entry());
    choice->check(header);
    if (count % (1 + (files.size() - 1) / max_sampled_files) != 0) continue;
    if (!asked.csv.skip_footer && asked.known_inputs.empty()) {
      refuse_totals(file, header.entry(), header.delimiter());
    }
    const std::vector<ColumnSample> columns = sample_columns(file, header);
    for (size_t input = 0; const int64_t position : positions_of(manifest.inputs, header)) {
      if (columns[position].point_lead < 0) with_commas.insert(input);
      samples[input++].add(columns[position]);
    }
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    Input& input = manifest.inputs[i];
    choice->settle(input, samples[i].kind());
    if (input.kind == InputKind::number && with_commas.contains(i)) input.decimal_comma = true;
  }
  manifest.lay_out_table();
  return manifest;
}

CsvColumns::CsvColumns(const TextFile& file, const Dataset& dataset, const Manifest& manifest)
    : header_(header_of(file, dataset)) {
  const std::vector<const Input*> inputs = inputs_by_column(manifest.inputs, header_);
  for (const NumberFormat& format : number_formats(file, header_, dataset.csv, inputs)) {
    cells_.push_back({inputs[cells_.size()], format});
  }
}

bool CsvColumns::is_dropped(std::string_view record) const {
  std::vector<std::string_view> contents;
  if (split_cells(record, header_.delimiter(), cells_.size(), contents) < cells_.size())
    return true;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const Input* input = cells_[i].input;
    if (input == nullptr) continue;
    if (input->is_coded() ? is_missing_level(contents[i]) : is_missing_number(contents[i])) {
      return true;
    }
    if (input->role == Role::weight && cells_[i].format.read(contents[i]) == 0.0) return true;
  }
  return false;
}

}  // namespace glmfeed
