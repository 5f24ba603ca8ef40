// The CSV source: numbers as float64, and categories as the codes of their levels.
#include "producer/formats/source.hpp"

#include <cmath>

#include "producer/formats/csv/columns.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/table/level_codes.hpp"
#include "producer/formats/text/plain_number.hpp"
#include "producer/formats/text/rows.hpp"

namespace glmfeed::producer {
namespace {

// A model of format 1 may name a level with the backslashes that escape its quotes.
int32_t find_with_escapes(const LevelCodes& codes, std::string_view level) {
  for (const std::string_view escaped : {"\"\\", "\""}) {
    std::string spelled;
    for (const char character : level) {
      if (escaped.find(character) != std::string_view::npos) spelled += '\\';
      spelled += character;
    }
    if (const int32_t code = codes.find(cell_text(spelled)); code >= 0) return code;
  }
  return -1;
}

// How a column is parsed. A guarded level is checked for missing values before it is looked up,
// since the two may be spelled alike.
enum class ParseMode : char {
  skip,
  point_number,
  comma_number,
  other_number,
  hash,
  level,
  guarded_level
};

struct ColumnPlan {
  void store(std::byte* const* rows, double value) const {
    reinterpret_cast<double*>(rows[tensor])[column] = value;
  }
  void store_code(std::byte* const* rows, int32_t code) const {
    if (!is_int32) return store(rows, code < 0 ? NAN : static_cast<double>(code));
    reinterpret_cast<int32_t*>(rows[tensor])[column] = code;
  }

  ParseMode mode = ParseMode::skip;
  int8_t tensor = 0;
  bool is_int32 = false;
  int32_t column = 0;
  const LevelCodes* codes = nullptr;
};

// Turns the records of one file into rows of the manifest's tensors.
class RowParser {
 public:
  // `codes` has an entry for each input, and must outlive the parser.
  RowParser(const TextFile& file, const data::FileEntry& entry, const data::Dataset& dataset,
            const data::Manifest& manifest, const std::vector<LevelCodes>& codes)
      : columns_(file, entry, dataset, manifest),
        own_cells_(columns_.own_columns()),
        needs_finishing_(!columns_.key_cells().empty() || !columns_.marks().values().empty()),
        levels_are_given_(!dataset.known_inputs.empty()) {
    std::vector<ColumnPlan> of_input;
    std::vector<int32_t> widths(manifest.schema.size());
    for (const data::Input& input : manifest.inputs) {
      const int tensor = data::find_tensor(manifest.schema, input.tensor());
      of_input.push_back({input.is_coded() ? ParseMode::level : ParseMode::other_number,
                          static_cast<int8_t>(tensor), input.tensor() == data::codes_name,
                          widths.at(tensor)++, &codes.at(of_input.size())});
    }
    for (const auto& [input, format] : columns_.cells) {
      ColumnPlan& plan = plans_.emplace_back(
          input == nullptr ? ColumnPlan{} : of_input[input - manifest.inputs.data()]);
      const auto is_level = [&](std::string_view mark) {
        return plan.codes->find_as_written(mark) >= 0;
      };
      if (plan.mode == ParseMode::level && (!dataset.na_values.empty() || input->pools_others ||
                                            std::ranges::any_of(missing_spellings, is_level))) {
        plan.mode = ParseMode::guarded_level;
      }
      if (input != nullptr && input->kind == data::InputKind::hashed) plan.mode = ParseMode::hash;
      if (input == nullptr || input->kind != data::InputKind::number) continue;
      if (format.safe_mark() == '.') plan.mode = ParseMode::point_number;
      if (format.safe_mark() == ',' && columns_.delimiter() != ',') {
        plan.mode = ParseMode::comma_number;
      }
    }
  }

  [[nodiscard]] const CsvColumns& columns() const { return columns_; }

  // Writes the reader's record to `rows`, which points to the output row of each tensor.
  [[gnu::noinline]] void parse(const RecordReader& reader, std::byte* const* rows) const {
    const char delimiter = columns_.delimiter();
    const char* at = reader.record().data();
    const char* const end = at + reader.record().size();
    const char* const readable = reader.readable_end();
    // A row's searches in large tables are put off, so that their cache misses overlap.
    std::array<LevelSearch, 16> searches;
    size_t waiting = 0;
    size_t cell = 0;
    for (const ColumnPlan& plan : std::span(plans_).first(own_cells_)) {
      if (cell++ > 0 && at++ == end) refuse(reader, columns_.wrong_count(reader.record()));
      if (plan.mode == ParseMode::point_number) {
        const char* const stop = read_plain_number(
            at, end, readable, '.', reinterpret_cast<double*>(rows[plan.tensor])[plan.column]);
        if (stop != nullptr && (stop == end || *stop == delimiter)) {
          at = stop;
          continue;
        }
      } else if (plan.mode == ParseMode::level && at != end && *at != '"' && *at != ' ') {
        const char* const stop = unquoted_cell_end(at, end, readable, delimiter);
        const data::LevelKey key = data::LevelKey::of({at, stop}, readable);
        const LevelSearch search{cell - 1, at, stop, key};
        if (plan.codes->as_written().is_large() && waiting < searches.size()) {
          plan.codes->as_written().prefetch(key);
          searches[waiting++] = search;
        } else {
          store_level(reader, search, rows);
        }
        at = stop;
        continue;
      }
      at += parse_cell(reader, {at, end}, cell - 1, rows);
    }
    for (size_t i = 0; i < waiting; ++i) store_level(reader, searches[i], rows);
    // Delimiters after the last cell are harmless, but further values are not.
    if (has_cells({at, end})) refuse(reader, columns_.wrong_count(reader.record()));
    if (needs_finishing_) finish_row(reader, rows);
  }

 private:
  // An unquoted cell of a category.
  struct LevelSearch {
    size_t cell;
    const char* begin;
    const char* end;
    data::LevelKey key;
  };

  [[gnu::always_inline]] void store_level(const RecordReader& reader, const LevelSearch& search,
                                          std::byte* const* rows) const {
    const ColumnPlan& plan = plans_[search.cell];
    const std::string_view text(search.begin, search.end);
    const int32_t code = plan.codes->as_written().find(text, search.key);
    if (code >= 0) return plan.store_code(rows, code);
    parse_cell(reader, text, search.cell, rows);
  }

  // Reads the cell at the start of `rest`, and returns its length. Not inlined, so that the loop
  // over plain numbers keeps its values in registers.
  [[gnu::noinline]] size_t parse_cell(const RecordReader& reader, std::string_view rest,
                                      size_t cell, std::byte* const* rows) const {
    const ColumnPlan& plan = plans_[cell];
    const std::string_view written = rest.substr(0, cell_length(rest, columns_.delimiter()));
    if (plan.mode == ParseMode::skip) return written.size();
    const std::string_view content = cell_content(written);
    if (plan.mode == ParseMode::guarded_level && columns_.is_missing_word(written)) {
      plan.store_code(rows, -1);
    } else if (plan.mode == ParseMode::hash) {
      const auto& [input, format] = columns_.cells[cell];
      plan.store(rows, columns_.is_missing_word(written)
                           ? NAN
                           : data::cell_hash(*input, format.level(content)));
    } else if (plan.mode >= ParseMode::level) {
      const int32_t code = plan.codes->find_as_written(content);
      plan.store_code(rows, code >= 0 ? code : unusual_level(reader, cell, content));
    } else {
      double value = 0;
      const char* const end = content.data() + content.size();
      const bool is_plain =
          plan.mode == ParseMode::comma_number &&
          read_plain_number(content.data(), end, rest.data() + rest.size(), ',', value) == end;
      plan.store(rows, is_plain ? value : unusual_number(reader, cell, content));
    }
    return written.size();
  }

  // Adds the partition keys, and sets the numbers that are in `na_values` to NaN.
  void finish_row(const RecordReader& reader, std::byte* const* rows) const {
    for (size_t cell = own_cells_; const std::string& key : columns_.key_cells()) {
      parse_cell(reader, key, cell++, rows);
    }
    if (columns_.marks().values().empty()) return;
    for (const ColumnPlan& plan : plans_) {
      if (plan.mode != ParseMode::point_number && plan.mode != ParseMode::comma_number) continue;
      if (columns_.marks().has_value(reinterpret_cast<double*>(rows[plan.tensor])[plan.column]))
        plan.store(rows, NAN);
    }
  }

  // The slow path, for a cell that matches no level exactly. Here a quoted "NA" is missing too,
  // unless it may be one of the rare levels that are pooled.
  [[nodiscard]] int32_t unusual_level(const RecordReader& reader, size_t cell,
                                      std::string_view content) const {
    if (is_missing_level(content) && !columns_.cells[cell].input->pools_others) return -1;
    const std::string level = columns_.cells[cell].format.level(content);
    int32_t code = plans_[cell].codes->find(level);
    if (code < 0 && levels_are_given_) code = find_with_escapes(*plans_[cell].codes, level);
    // A row that lacks only its target or weight still needs a prediction.
    if (code >= 0 || (!levels_are_given_ && columns_.is_dropped(reader.record()))) return code;
    refuse_cell(reader, cell, unseen_level_fault(*columns_.cells[cell].input, content));
  }

  [[nodiscard]] double unusual_number(const RecordReader& reader, size_t cell,
                                      std::string_view content) const {
    const auto& [input, format] = columns_.cells[cell];
    const MissingMarks& marks = columns_.marks();
    if (marks.has_text(content) ||
        (!marks.values().empty() && marks.has_value(format.read(content).value_or(NAN)))) {
      return NAN;
    }
    const bool is_truth = input->kind == data::InputKind::truth;
    if (const auto truth = is_truth ? data::truth_of(content) : std::nullopt) return *truth ? 1 : 0;
    const std::optional<double> value = format.read(content);
    if (value && (!is_truth || *value == 0 || *value == 1 || std::isnan(*value))) return *value;
    std::string fault = is_truth ? fmt::format("{} is neither true nor false{}", in_quotes(content),
                                               na_values_advice)
                                 : format.fault(content);
    if (input->role == data::Role::feature && !levels_are_given_ && !is_number(content)) {
      fault += "; if the column holds labels, name it in [[categorical]]";
    }
    refuse_cell(reader, cell, fault);
  }

  [[noreturn]] void refuse_cell(const RecordReader& reader, size_t cell,
                                const std::string& fault) const {
    const bool is_scored =
        levels_are_given_ && columns_.cells[cell].input->role == data::Role::target;
    refuse(reader, fmt::format("column {}: {}{}", in_quotes(columns_.names()[cell]), fault,
                               is_scored ? "; [[no_scores]] ignores the target" : ""));
  }

  [[noreturn]] void refuse(const RecordReader& reader, const std::string& fault) const {
    if (reader.line() != columns_.entry().first_line || columns_.dataset.csv.skip_rows ||
        levels_are_given_) {
      throw input_error("{}: {}", reader.where(), fault);
    }
    throw input_error(
        "{}: {}; if this line is the header, give [[skip_rows={}]], and if it holds units, "
        "[[units_row]]",
        reader.where(), fault, reader.line() - 1);
  }

  CsvColumns columns_;
  std::vector<ColumnPlan> plans_;
  size_t own_cells_;  // The file's own columns, which the partition keys follow.
  bool needs_finishing_;
  bool levels_are_given_;
};

class CsvSource final : public Source {
 public:
  CsvSource(data::Dataset dataset, const data::Catalog& catalog, const Root& root)
      : dataset_(std::move(dataset)),
        manifest_(catalog.manifest()),
        root_(root),
        files_(root, manifest_.files),
        codes_(manifest_.inputs.begin(), manifest_.inputs.end()) {
    check_table_layout(manifest_);
  }

  [[nodiscard]] wire::TextIndex index(const wire::TextChunk& chunk,
                                      const std::stop_token& stop) const override {
    const auto file = files_.open(chunk.file);
    return index_csv(*file, parser_of(chunk.file, *file)->columns(), chunk, root_, stop);
  }

  void read(data::Batch& batch) const override {
    const data::TextSpan& span = manifest_.spans.at(batch.slice.batch);
    const auto file = files_.open(span.file);
    const auto parser = parser_of(span.file, *file);
    const CsvHeader& header = parser->columns();
    const int64_t block_rows = data::rows_per_block(manifest_.bytes_of(1, 0));
    std::vector<std::byte*> rows(batch.schema.size());
    std::vector<int64_t> row_bytes(rows.size());
    int64_t block_end = 0;
    const auto parse = [&](const RecordReader& reader, int64_t row) {
      if (row == block_end) {
        block_end = std::min(row + block_rows, batch.slice.rows);
        data::Block& block = batch.blocks.emplace_back(data::Block{block_end - row, {}});
        for (size_t t = 0; const data::TensorType& type : batch.schema) {
          row_bytes[t] = type.dense_row_bytes();
          const Buffer buffer(block.rows * row_bytes[t]);
          rows[t++] = buffer.data();
          block.tensors.push_back(
              data::Tensor::dense(type.dtype, block.rows, type.columns(), buffer.share()));
        }
      }
      parser->parse(reader, rows.data());
      for (size_t t = 0; t < rows.size(); ++t) rows[t] += row_bytes[t];
    };
    const auto is_row = [&](std::string_view record) { return header.is_row(record); };
    for_each_row(*file, header.syntax(), span, batch, is_row, parse);
  }

  [[nodiscard]] std::vector<data::TextColumn> kept_cells(const data::Slice& slice) const override {
    const data::TextSpan& span = manifest_.spans.at(slice.batch);
    const auto file = files_.open(span.file);
    const auto parser = parser_of(span.file, *file);
    const CsvHeader& header = parser->columns();
    const std::vector<int64_t> positions = header.find(dataset_.kept);
    std::vector<data::TextColumn> columns;
    for (const int64_t position : positions) columns.push_back({header.names()[position]});
    const auto copy = [&](const RecordReader& reader, int64_t /*row*/) {
      std::vector<std::string_view> written = header.own_cells(reader.record());
      written.insert(written.end(), header.key_cells().begin(), header.key_cells().end());
      for (size_t i = 0; i < columns.size(); ++i)
        columns[i].cells.emplace_back(cell_text(cell_content(written.at(positions[i]))));
    };
    data::Batch scratch{slice};
    for_each_row(
        *file, header.syntax(), span, scratch,
        [&](std::string_view record) { return header.is_row(record); }, copy);
    return columns;
  }

 private:
  // Batches come in the order of the files, so the last parser is nearly always the right one.
  std::shared_ptr<const RowParser> parser_of(int64_t index, const TextFile& file) const {
    if (const std::scoped_lock lock(mutex_); index == last_file_) return last_parser_;
    auto parser = std::make_shared<const RowParser>(file, manifest_.files.at(index), dataset_,
                                                    manifest_, codes_);
    const std::scoped_lock lock(mutex_);
    last_file_ = index;
    return last_parser_ = std::move(parser);
  }

  data::Dataset dataset_;
  const data::Manifest& manifest_;
  Root root_;
  TextFiles files_;
  std::vector<LevelCodes> codes_;
  mutable std::mutex mutex_;
  mutable int64_t last_file_ = -1;
  mutable std::shared_ptr<const RowParser> last_parser_;
};

}  // namespace

Format csv_format() { return {"csv", {".csv", ".tsv"}, describe_csv, open_source<CsvSource>}; }

}  // namespace glmfeed::producer
