// The CSV source: numbers as float64, and categories as the codes of their levels.
#include "producer/formats/source.hpp"

#include "producer/formats/csv/cells.hpp"
#include "producer/formats/csv/level_collector.hpp"
#include "producer/formats/csv/row_parser.hpp"
#include "producer/formats/csv/totals.hpp"
#include "producer/formats/table/input_choice.hpp"
#include "producer/formats/table/margins.hpp"
#include "producer/formats/text/rows.hpp"

namespace glmfeed::producer {
namespace {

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
    const auto parser = parser_of(chunk.file, *file);
    LevelCollector collector(parser->columns(), dataset_.missing);
    const CsvHeader& header = parser->columns().header();
    int64_t empty_rows = 0;
    SubtotalFinder subtotals(parser->columns(), chunk.begin == header.entry().text_begin);
    const auto count = [&](const RecordReader& reader, wire::TextSegment& segment) {
      const std::string_view record = reader.record();
      if (!header.is_row(record)) {
        empty_rows += !has_cells(record) && record.find(header.delimiter()) != record.npos ? 1 : 0;
        return;
      }
      ++segment.rows;
      subtotals.add(reader);
      if (collector.is_needed()) collector.add(record);
    };
    wire::TextIndex found = index_records(*file, header.syntax(), chunk, stop, count);
    found.empty_rows = empty_rows;
    collector.finish(found);
    if (dataset_.csv.skip_footer != 0 && found.fault.empty()) {
      check_totals(*file, parser->columns(), chunk, subtotals, found);
    }
    return found;
  }

  void read(data::Batch& batch) const override {
    const data::TextSpan& span = manifest_.spans.at(batch.slice.batch);
    const auto file = files_.open(span.file);
    const auto parser = parser_of(span.file, *file);
    const CsvHeader& header = parser->columns().header();
    RowCursor cursor(*file, header.syntax(), span, batch,
                     [&](std::string_view record) { return header.is_row(record); });
    const int64_t block_rows = data::rows_per_block(manifest_.bytes_of(1, 0));
    while (cursor.rows_left() > 0) {
      data::Block& block =
          batch.blocks.emplace_back(data::Block{std::min(block_rows, cursor.rows_left()), {}});
      std::vector<std::byte*> rows;
      std::vector<int64_t> row_bytes;
      for (const data::TensorType& type : batch.schema) {
        const Buffer buffer(block.rows * row_bytes.emplace_back(type.dense_row_bytes()));
        rows.push_back(buffer.data());
        block.tensors.push_back(
            data::Tensor::dense(type.dtype, block.rows, type.columns(), buffer.share()));
      }
      for (int64_t row = 0; row < block.rows; ++row) {
        const std::string_view record = cursor.next();
        if (const auto fault = parser->parse(record, cursor.readable_end(), rows.data())) {
          const bool may_be_header =
              cursor.line() == header.entry().first_line && !dataset_.csv.skip_rows;
          throw input_error(
              "{}: {}{}", cursor.where(), *fault,
              may_be_header && dataset_.known_inputs.empty()
                  ? fmt::format("; if this line is the header, give [[skip_rows={}]], "
                                "and if it holds units, [[units_row]]",
                                cursor.line() - 1)
                  : "");
        }
        for (size_t t = 0; t < rows.size(); ++t) rows[t] += row_bytes[t];
      }
    }
  }

 private:
  // The end of a packed file is known only to the chunk that reaches it. A model predicts for every
  // row that it is given, so there totals are only a warning.
  void check_totals(const TextFile& file, const CsvColumns& columns, const wire::TextChunk& chunk,
                    SubtotalFinder& subtotals, wire::TextIndex& found) const {
    const bool ends_file = chunk.end >= manifest_.files[chunk.file].rows_end();
    std::optional<std::string> totals;
    if (ends_file && !dataset_.csv.skip_footer) {
      int64_t end = found.begin.value_or(chunk.begin);
      for (const wire::TextSegment& segment : found.segments) end += segment.bytes;
      totals = find_last_total(file, columns, end);
    }
    if (!totals) totals = subtotals.finish(ends_file);
    if (!totals && ends_file && chunk.file == 0) totals = find_margins(manifest_, dataset_, root_);
    if (!totals) return;
    if (dataset_.known_inputs.empty()) throw input_error("{}", *totals);
    found.warnings.push_back(std::move(*totals));
  }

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
