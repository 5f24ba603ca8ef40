// The source of column files: numbers as float64, and categories as the codes of their levels.
#include "producer/formats/source.hpp"

#include <cmath>

#include "base/text.hpp"
#include "data/rows.hpp"
#include "producer/formats/columnar/cells.hpp"
#include "producer/formats/columnar/cursor_relay.hpp"
#include "producer/formats/columnar/table_file.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/table/level_codes.hpp"
#include "producer/storage/file_set.hpp"

namespace glmfeed::producer {
namespace {

// The number of files whose parsed footers are cached. Batches come mostly in file order.
constexpr size_t most_open_files = 8;

// Transposes the `width` columns that `next()` gives into rows, one cache line's worth at a time.
template <class Item, class Next>
Bytes interleave(int64_t rows, int64_t width, const Next& next) {
  constexpr int64_t tile = 64 / sizeof(Item);
  const Buffer buffer(rows * width * sizeof(Item));
  for (int64_t left = 0; left < width; left += tile) {
    const int64_t count = std::min(tile, width - left);
    std::array<Bytes, tile> columns;
    std::array<const Item*, tile> items{};
    for (int64_t j = 0; j < count; ++j) {
      columns[j] = next();
      items[j] = columns[j].template as<Item>().data();
    }
    Item* out = buffer.data<Item>() + left;
    for (int64_t row = 0; row < rows; ++row, out += width) {
      for (int64_t j = 0; j < count; ++j) out[j] = items[j][row];
    }
  }
  return buffer.share();
}

class ColumnSource final : public Source {
 public:
  ColumnSource(data::Dataset dataset, const data::Catalog& catalog, const Root& root)
      : dataset_(std::move(dataset)),
        catalog_(catalog),
        inputs_(catalog.manifest().inputs),
        root_(root),
        files_(root, catalog.manifest().files),
        codes_(inputs_.begin(), inputs_.end()) {
    check_table_layout(catalog.manifest());
  }

  [[nodiscard]] wire::TextIndex index(const wire::TextChunk& chunk,
                                      const std::stop_token& stop) const override {
    check_unchanged(chunk.file);
    return {.tallies =
                scan_levels(open(chunk.file)->table_file, inputs_, chunk, dataset_.missing, stop)};
  }

  void read(data::Batch& batch) const override {
    const data::BatchPlace place = catalog_.place(batch.slice.batch);
    const int64_t first_row = place.file_row + batch.slice.first_row;
    const int64_t rows = batch.slice.rows;
    const std::shared_ptr<const OpenTableFile> file = open(place.file);
    const std::vector<int64_t>& group_ends = file->table_file.layout().row_group_ends;
    CursorRelay::Turn turn =
        relay_.begin_turn(place.file, group_ends, first_row, first_row + rows, inputs_.size());
    check_unchanged(place.file);
    data::Block block{rows, {}};
    for (const data::TensorType& type : batch.schema) {
      size_t next_input = 0;
      const auto next = [&] {
        while (inputs_[next_input].tensor() != type.name) ++next_input;
        const size_t input = next_input++;
        CursorRelay::Cursor cursor = turn.take(input);
        const bool was_open = cursor != nullptr;
        const Cells cells = file->table_file.read(file->positions[input], first_row, rows, cursor);
        if (cursor && !was_open && !group_ends.empty()) batch.decoded_chunks = 1;
        turn.pass_on(input, std::move(cursor));
        const CellOrigin where{*file, input, first_row};
        return inputs_[input].is_coded() ? codes_of(as_text(cells), where, type.dtype)
                                         : numbers_of(cells, where);
      };
      const int64_t width = type.columns();
      block.tensors.push_back(data::Tensor::dense(type.dtype, rows, width,
                                                  type.dtype == data::DType::int32
                                                      ? interleave<int32_t>(rows, width, next)
                                                      : interleave<double>(rows, width, next)));
    }
    batch.note_origin(0, first_row);
    data::add_in_blocks(block, batch);
  }

  [[nodiscard]] std::vector<data::TextColumn> kept_cells(const data::Slice& slice) const override {
    const data::BatchPlace place = catalog_.place(slice.batch);
    const std::shared_ptr<const OpenTableFile> file = open(place.file);
    std::vector<data::TextColumn> columns;
    for (const int64_t position : file->table_file.header().find(dataset_.kept))
      columns.push_back(
          file->table_file.copy(position, place.file_row + slice.first_row, slice.rows));
    return columns;
  }

 private:
  struct OpenTableFile {
    int64_t index;
    TableFile table_file;
    std::vector<int64_t> positions;  // The column of each input.
  };
  // The file, input and first row of some cells, for error messages.
  struct CellOrigin {
    const OpenTableFile& file;
    size_t input;
    int64_t first_row;
  };

  void check_unchanged(int64_t index) const {
    if (root_.in_memory(catalog_.manifest().files[index].path) != nullptr) return;
    static_cast<void>(files_.open(index));
  }

  // Opens under the lock, so that threads which wait for the same file continue in order.
  std::shared_ptr<const OpenTableFile> open(int64_t index) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(table_files_, index, &OpenTableFile::index);
    if (found != table_files_.end()) return *found;
    check_unchanged(index);
    const data::FileEntry& entry = catalog_.manifest().files[index];
    TableFile table_file(root_, entry.path, dataset_);
    if (table_file.layout().rows != entry.rows) {
      throw input_error("{}: the file changed, or producers see different data", entry.path);
    }
    inputs_by_column(inputs_, table_file.header());  // Throws if two inputs share a column.
    std::vector<int64_t> positions = positions_of(inputs_, table_file.header());
    if (table_files_.size() == most_open_files) table_files_.erase(table_files_.begin());
    return table_files_.emplace_back(std::make_shared<OpenTableFile>(
        OpenTableFile{index, std::move(table_file), std::move(positions)}));
  }

  [[noreturn]] void refuse(const CellOrigin& place, int64_t row, const std::string& fault) const {
    const bool is_scored =
        !dataset_.known_inputs.empty() && inputs_[place.input].role == data::Role::target;
    throw input_error(
        "{}: {}{}",
        place.file.table_file.where(place.first_row + row, place.file.positions[place.input]),
        fault, is_scored ? "; [[no_scores]] ignores the target" : "");
  }

  [[nodiscard]] Bytes numbers_of(const Cells& cells, const CellOrigin& place) const {
    const data::Input& input = inputs_[place.input];
    if (input.kind == data::InputKind::hashed) {
      return map_levels<double>(as_text(cells), NAN, [&](std::string_view level, int64_t /*row*/) {
        return data::cell_hash(input, level_of(level));
      });
    }
    const bool is_truth = input.kind == data::InputKind::truth;
    const auto [numbers, first_word] = as_numbers(cells, is_truth);
    std::optional<int64_t> row = first_word;
    if (is_truth && !row && cells.dtype != data::DType::boolean) {
      const auto values = numbers.as<double>();
      const auto other = std::ranges::find_if(
          values, [](double value) { return value != 0 && value != 1 && !std::isnan(value); });
      if (other != values.end()) row = other - values.begin();
    }
    if (!row) return numbers;
    const bool may_be_level = input.role == data::Role::feature && dataset_.known_inputs.empty();
    refuse(place, *row,
           fmt::format(
               "{} is {}{}{}", in_quotes(spelling_of(cells, *row)),
               is_truth ? "neither true nor false" : "not a number", na_values_advice,
               may_be_level ? "; if the column holds labels, name it in [[categorical]]" : ""));
  }

  [[nodiscard]] Bytes codes_of(const Cells& text, const CellOrigin& place,
                               data::DType dtype) const {
    const auto code_of = [&](std::string_view spelled, int64_t row) {
      const std::string level = level_of(spelled);
      const int32_t code = codes_[place.input].find(level);
      // Without a model, the levels come from this data, and only dropped rows have others.
      if (code >= 0 || dataset_.known_inputs.empty()) return code;
      refuse(place, row, unseen_level_fault(inputs_[place.input], level));
    };
    if (dtype == data::DType::int32) return map_levels<int32_t>(text, -1, code_of);
    return map_levels<double>(text, NAN, [&](std::string_view spelled, int64_t row) {
      const int32_t code = code_of(spelled, row);
      return code < 0 ? NAN : static_cast<double>(code);
    });
  }

  data::Dataset dataset_;
  const data::Catalog& catalog_;
  const std::vector<data::Input>& inputs_;
  Root root_;
  FileSet files_;
  std::vector<LevelCodes> codes_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const OpenTableFile>> table_files_;
  mutable CursorRelay relay_;
};

}  // namespace

Format memory_table_format() { return {"table", {}, describe_columns, open_source<ColumnSource>}; }

Format parquet_format() {
  return {"parquet", {".parquet", ".pq"}, describe_columns, open_source<ColumnSource>};
}

}  // namespace glmfeed::producer
