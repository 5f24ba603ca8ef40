// The CSV source: numeric columns chosen by name, as float64.
#include <fast_float/fast_float.h>

#include <algorithm>
#include <limits>
#include <set>

#include "producer/csv_header.hpp"
#include "producer/source.hpp"
#include "producer/text.hpp"

namespace glmfeed {
namespace {

std::vector<std::string> names_at(const CsvHeader& header, const std::vector<int64_t>& positions) {
  std::vector<std::string> names;
  names.reserve(positions.size());
  for (const int64_t position : positions) names.push_back(header.names()[position]);
  return names;
}

// The features of one file. No column may be used twice.
std::vector<int64_t> choose_features(const CsvHeader& header, const Dataset& dataset) {
  std::set<int64_t> used;
  const auto use = [&](const std::vector<int64_t>& positions) {
    for (const int64_t position : positions) {
      if (used.insert(position).second) continue;
      throw input_error("the column \"{}\" is named twice by --target and --features",
                        header.names()[position]);
    }
  };
  use(header.find(dataset.targets));
  std::vector<int64_t> features = header.find(dataset.features);
  use(features);
  if (!features.empty() || dataset.for_model) return features;
  features = header.data_columns();
  std::erase_if(features, [&](int64_t position) { return used.contains(position); });
  return features;
}

Manifest describe_csv(const Dataset& asked, const std::vector<std::string>& files,
                      const Root& root) {
  Dataset dataset = asked;
  if (dataset.for_model) {
    const CsvHeader header{File(root, files[0])};
    const auto is_there = [&](const std::string& name) { return header.has(name); };
    if (!std::ranges::all_of(dataset.targets, is_there)) dataset.targets.clear();
  }
  Manifest manifest;
  manifest.text = true;
  for (const std::string& path : files) {
    const CsvHeader header{File(root, path)};
    const std::vector<int64_t> features = choose_features(header, dataset);
    if (manifest.files.empty()) {
      manifest.feature_names = names_at(header, features);
      manifest.target_names = names_at(header, header.find(dataset.targets));
    }
    const std::vector<int64_t> matched = header.find(manifest.feature_names);
    for (size_t i = 0; features.size() != matched.size() && i < features.size(); ++i) {
      if (std::ranges::count(matched, features[i]) > 0) continue;
      throw input_error("{}: the column \"{}\" is not in {}; choose the columns with --features",
                        path, header.names()[features[i]], files[0]);
    }
    manifest.files.push_back(header.entry());
  }
  const auto type = [](std::string_view name, const std::vector<std::string>& columns) {
    return TensorType{std::string(name), DType::float64, Layout::dense, {std::ssize(columns)}};
  };
  manifest.schema.push_back(type(features_name, manifest.feature_names));
  if (!dataset.targets.empty())
    manifest.schema.push_back(type(targets_name, manifest.target_names));
  return manifest;
}

// Turns the lines of one file into rows of the features and targets.
class RowParser {
 public:
  RowParser(const File& file, const Manifest& manifest)
      : header_(file), places_(header_.names().size()) {
    int tensor = 0;
    for (const auto* names : {&manifest.feature_names, &manifest.target_names}) {
      int32_t column = 0;
      for (const int64_t position : header_.find(*names)) places_[position] = {tensor, column++};
      ++tensor;
    }
  }

  // Returns what is wrong with the line, if anything.
  [[nodiscard]] std::optional<std::string> parse(std::string_view line,
                                                 const std::array<double*, 2>& rows) const {
    const char delimiter = header_.delimiter();
    const char* at = line.data();
    const char* const end = at + line.size();
    for (size_t cell = 0; cell < places_.size(); ++cell) {
      if (cell > 0 && at++ == end) return wrong_count(cell);
      const Place place = places_[cell];
      if (place.tensor >= 0) {
        const auto [stop, error] =
            fast_float::from_chars(at, end, rows[place.tensor][place.column]);
        if (error == std::errc{} && (stop == end || *stop == delimiter)) {
          at = stop;
          continue;
        }
      }
      const size_t length = cell_length({at, static_cast<size_t>(end - at)}, delimiter);
      if (length == std::string_view::npos) {
        return "a quote is not closed on its line, and a cell cannot hold a line break";
      }
      if (place.tensor >= 0) {
        const std::string_view content = cell_content({at, length});
        const std::optional<double> value = read_cell(content);
        if (!value) return not_a_number(cell, content);
        rows[place.tensor][place.column] = *value;
      }
      at += length;
    }
    // Delimiters after the last cell are harmless, but further values are not.
    const std::string_view rest(at, end - at);
    if (!has_cells(rest)) return std::nullopt;
    return wrong_count(places_.size() + std::ranges::count(rest, delimiter));
  }

 private:
  struct Place {
    int tensor = -1;  // Negative for a column that is not used.
    int32_t column = 0;
  };

  [[nodiscard]] std::string wrong_count(size_t cells) const {
    return fmt::format("the row has {} cells, but the header has {}", cells, places_.size());
  }

  [[nodiscard]] std::string not_a_number(size_t cell, std::string_view content) const {
    const bool has_digit = content.find_first_of("0123456789") != std::string_view::npos;
    const bool has_comma = content.find(',') != std::string_view::npos;
    const char* advice =
        !has_digit && places_[cell].tensor == 0 ? "; --features chooses the numeric columns"
        : has_digit && has_comma ? "; write numbers with a decimal point and no thousands separator"
                                 : "";
    return fmt::format("column \"{}\": {} is not a number{}", header_.names()[cell],
                       in_quotes(content), advice);
  }

  CsvHeader header_;
  std::vector<Place> places_;
};

class CsvSource final : public Source {
 public:
  CsvSource(const Catalog& catalog, const Root& root)
      : manifest_(catalog.manifest()), files_(root, manifest_.files) {}

  [[nodiscard]] TextIndex index(const TextChunk& chunk) const override {
    const Bytes text =
        read_chunk_lines(files_.open(chunk.file), manifest_.files[chunk.file], chunk);
    return {index_lines(text.text(), [](std::string_view line, TextSegment& segment) {
      segment.rows += has_cells(line) ? 1 : 0;
    })};
  }

  void read(Batch& batch) const override {
    const TextSpan& span = manifest_.spans.at(batch.slice.batch);
    const File file = files_.open(span.file);
    const auto parser = parser_of(span.file, file);
    RowCursor cursor(file, span, batch, [](std::string_view line) { return has_cells(line); });
    const std::array widths{std::ssize(manifest_.feature_names),
                            std::ssize(manifest_.target_names)};
    const int64_t block_rows = rows_per_block(manifest_.bytes_of(1, 0));
    while (cursor.rows_left() > 0) {
      const int64_t rows = std::min(block_rows, cursor.rows_left());
      const std::array buffers{Buffer(rows * widths[0] * size_of(DType::float64)),
                               Buffer(rows * widths[1] * size_of(DType::float64))};
      for (int64_t row = 0; row < rows; ++row) {
        const auto fault =
            parser->parse(cursor.next(), {buffers[0].data<double>() + row * widths[0],
                                          buffers[1].data<double>() + row * widths[1]});
        if (fault) throw input_error("{}: {}", cursor.where(), *fault);
      }
      Block& block = batch.blocks.emplace_back(Block{rows, {}});
      for (size_t i = 0; i < batch.schema.size(); ++i) {
        block.tensors.push_back(
            Tensor::dense(DType::float64, rows, widths.at(i), buffers.at(i).share()));
      }
    }
  }

 private:
  // Batches come in the order of the files, so the last parser is nearly always the right one.
  std::shared_ptr<const RowParser> parser_of(int64_t index, const File& file) const {
    const std::scoped_lock lock(mutex_);
    if (index != last_file_) last_parser_ = std::make_shared<RowParser>(file, manifest_);
    last_file_ = index;
    return last_parser_;
  }

  const Manifest& manifest_;
  FileSet files_;
  mutable std::mutex mutex_;
  mutable int64_t last_file_ = -1;
  mutable std::shared_ptr<const RowParser> last_parser_;
};

}  // namespace

Format csv_format() { return {"csv", {".csv", ".tsv"}, describe_csv, open_source<CsvSource>}; }

}  // namespace glmfeed
