// Builds the manifest of column files: the inputs, and batches aligned with the row groups.
#include "base/parallel.hpp"
#include "base/text.hpp"
#include "producer/formats/columnar/cells.hpp"
#include "producer/formats/columnar/table_file.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/table/margins.hpp"
#include "producer/storage/file.hpp"

namespace glmfeed::producer {
namespace {

// One producer makes all batches of a span. A row group with more batches than this is split into
// several spans, and the page at each cut is decoded twice.
constexpr int64_t most_span_batches = 16;

// The first file with a typed column decides its type, but later numbers or text override booleans.
void note_types(const TableFile& table_file, const std::vector<data::Input>& inputs,
                std::vector<Column>& seen) {
  seen.resize(inputs.size(), {.kind = ColumnKind::empty});
  const std::vector<int64_t> positions = positions_of(inputs, table_file.header());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string other_way =
        inputs[i].role == data::Role::feature
            ? fmt::format(", or leave it out with [[exclude={}]]", inputs[i].name)
            : "";
    table_file.check_type(positions[i], fmt::format("; save it as one of those{}", other_way));
    const Column& column = table_file.layout().columns[positions[i]];
    const ColumnOrder order = std::max(seen[i].order, column.order);
    if (seen[i].kind == ColumnKind::empty ||
        (seen[i].kind == ColumnKind::truth && column.kind != ColumnKind::empty)) {
      seen[i] = column;
    }
    seen[i].order = order;
  }
}

data::InputKind kind_shown_by(const Column& column, data::Role role) {
  if (column.is_category && role == data::Role::feature) return data::InputKind::category;
  if (column.kind == ColumnKind::truth) return data::InputKind::truth;
  return column.kind == ColumnKind::number ? data::InputKind::number : data::InputKind::undecided;
}

// Without the stored order, numbers are sorted by value, as pandas does. Text is an error.
void check_lost_order(const Column& column, const data::Input& input, data::Manifest& manifest) {
  const std::string fault =
      fmt::format("{}: column {} is an ordered dictionary, but the file does not store its order",
                  manifest.files[0].path, in_quotes(input.name));
  if (column.kind == ColumnKind::text) {
    throw input_error(
        "{}; write it with use_dictionary=True, or give [[categorical={}]] to sort its levels",
        fault, printable(input.name, 200));
  }
  manifest.warnings.push_back(fault + ", so it is sorted by value; strings would keep it");
}

// An in-memory text target keeps its strings as classes, even if they spell numbers. The classes
// are sorted as text, unless the column declares an order.
void keep_classes(const MemoryTable& table, const MissingMarks& marks, data::Input& target) {
  for (const auto& [name, column] : table.columns) {
    if (level_of(name) != target.name || !column.levels) continue;
    target.kind = data::InputKind::category;
    target.levels = *column.levels;
    if (!column.is_ordered) std::ranges::sort(target.levels);
    std::ranges::transform(target.levels, target.levels.begin(), level_of);
    std::erase_if(target.levels, [&](const std::string& level) { return marks.has_text(level); });
  }
}

void infer_input_kinds(const std::vector<Column>& seen, const data::Dataset& dataset,
                       const Root& root, data::Manifest& manifest) {
  const auto* table = std::get_if<MemoryTable>(root.in_memory(manifest.files[0].path));
  for (size_t i = 0; i < seen.size(); ++i) {
    data::Input& input = manifest.inputs[i];
    const bool takes_order_from_file = input.kind == data::InputKind::number &&
                                       input.role <= data::Role::target && !follows_model(dataset);
    if (seen[i].order == ColumnOrder::lost && takes_order_from_file) {
      check_lost_order(seen[i], input, manifest);
    }
    infer_kind(input, kind_shown_by(seen[i], input.role), dataset);
    if (table != nullptr && input.role == data::Role::target && input.is_open())
      keep_classes(*table, MissingMarks(dataset.na_values), input);
  }
}

// A span is a row group, or several small ones. If `batch_rows` is given, a span is instead the
// batches that start in one row group.
void add_spans(int64_t file, const std::vector<int64_t>& row_group_ends,
               const data::Dataset& dataset, data::Manifest& manifest) {
  const int64_t batch_rows = manifest.batch_rows;
  const int64_t usual_rows = manifest.dense_batch_rows({.batch_bytes = dataset.batch_bytes});
  const int64_t most_rows =
      std::max<int64_t>(1, most_span_batches * usual_rows / batch_rows) * batch_rows;
  const int64_t rows = manifest.files[file].rows;
  int64_t begin = 0;
  for (size_t i = 0; i < row_group_ends.size(); ++i) {
    int64_t end = row_group_ends[i];
    if (dataset.batch_rows > 0) {
      end = std::min(rows, (end + batch_rows - 1) / batch_rows * batch_rows);
    } else if (i + 1 < row_group_ends.size() &&
               (row_group_ends[i + 1] - begin <= batch_rows || end - begin < batch_rows / 4)) {
      continue;
    }
    for (int64_t next = 0; begin < end; begin = next) {
      next = std::min(end, begin + most_rows);
      manifest.spans.push_back({.file = file, .begin = begin, .end = next, .rows = next - begin});
    }
  }
}

}  // namespace

data::Manifest describe_columns(const data::Dataset& dataset, const std::vector<std::string>& files,
                                const Root& root) {
  data::Manifest manifest{.keep_all_levels = dataset.keep_all_levels};
  InputChoice choice(dataset, manifest);
  std::vector<Column> seen;
  std::vector<std::vector<int64_t>> row_group_ends;
  const size_t at_once = threads_for(root, files);
  for (size_t first = 0; first < files.size(); first += at_once) {
    std::vector<std::unique_ptr<TableFile>> table_files(std::min(at_once, files.size() - first));
    for_each_index(table_files.size(), at_once, [&](size_t i) {
      table_files[i] = std::make_unique<TableFile>(root, files[first + i], dataset);
    });
    for (const auto& table_file : table_files) {
      const ColumnFile::Layout& layout = table_file->layout();
      const std::string& path = table_file->header().path();
      // A job with nothing to write may leave a shard without rows, and with any columns.
      if (layout.rows == 0 && (!manifest.files.empty() || path != files.back())) continue;
      choice.add(table_file->header());
      note_types(*table_file, manifest.inputs, seen);
      manifest.files.push_back({path, layout.bytes, layout.rows});
      row_group_ends.push_back(layout.row_group_ends);
    }
  }
  if (!manifest.files.empty()) infer_input_kinds(seen, dataset, root, manifest);
  manifest.lay_out_table();
  if (const auto totals = find_margins(manifest, dataset, root)) throw input_error("{}", *totals);
  manifest.batch_rows = manifest.dense_batch_rows(dataset);
  if (std::ranges::count(row_group_ends, std::vector<int64_t>()) > 0) return manifest;
  for (int64_t file = 0; file < std::ssize(row_group_ends); ++file) {
    add_spans(file, row_group_ends[file], dataset, manifest);
  }
  return manifest;
}

}  // namespace glmfeed::producer
