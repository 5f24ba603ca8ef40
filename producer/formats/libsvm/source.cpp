// The LIBSVM source: `label index:value ...` as CSR float64, with index j in column j.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "base/text.hpp"
#include "producer/formats/libsvm/entries.hpp"
#include "producer/formats/source.hpp"
#include "producer/formats/table/missing_marks.hpp"
#include "producer/formats/text/plain_number.hpp"
#include "producer/formats/text/rows.hpp"

namespace glmfeed::producer {
namespace {

bool is_space(char character) { return character == ' ' || character == '\t' || character == '\r'; }

std::string_view without_comment(std::string_view line) { return line.substr(0, line.find('#')); }

bool is_row(std::string_view line) {
  const auto* first = std::find_if_not(line.begin(), line.end(), is_space);
  return first != line.end() && *first != '#';
}

std::string_view token_at(const char* at, const char* end) {
  return {at, static_cast<size_t>(std::find_if(at, end, is_space) - at)};
}

// Counts a row's values and finds its largest index, without parsing the values. The parser reports
// malformed entries later.
void count_row(std::string_view line, ColonFinder& finder, wire::TextSegment& segment,
               int64_t& columns) {
  int64_t values = 0;
  int64_t largest = columns - 1;
  uint64_t largest_digits = 0;  // Short indices are compared as text, which spares converting them.
  for (const char* colon : finder.find(line)) {
    if (const uint64_t digits = short_index_before(colon, line.data()); digits != 0) {
      ++values;
      largest_digits = std::max(largest_digits, __builtin_bswap64(digits) & 0x0f * swar::ones);
    } else if (const auto [first, index] = index_before(colon, line.data()); first != colon) {
      ++values;
      if (index < data::max_columns) largest = std::max(largest, index);
    }
  }
  if (values > 0)
    largest = std::max<int64_t>(
        largest, static_cast<int64_t>(swar::value_of(__builtin_bswap64(largest_digits))));
  ++segment.rows;
  segment.sparse_values += values;
  columns = largest + 1;
}

// Collects rows until they make a block. Its vectors are reused from one block to the next.
class BlockBuilder {
 public:
  BlockBuilder(int64_t columns, const MissingMarks& marks) : columns_(columns), marks_(marks) {}

  [[nodiscard]] bool is_full() const {
    return std::ssize(values_) * 12 + std::ssize(labels_) * 16 >= data::block_bytes;
  }

  // Adds the reader's current line as a row. Throws if it is malformed.
  void add(const RecordReader& reader) {
    const std::string_view line = without_comment(reader.record());
    const char* const end = line.data() + line.size();
    const char* const readable = reader.readable_end();
    const char* at = std::find_if_not(line.data(), end, is_space);
    const std::string_view label = token_at(at, end);
    const std::optional<double> number = value_of(label);
    if (!number) {
      throw input_error("{}: the label {} is not a number{}", reader.where(), in_quotes(label),
                        na_values_advice);
    }
    labels_.push_back(*number);
    at += label.size();
    std::span<const char* const> colons = finder_.find(line);
    while (true) {
      at = std::find_if_not(add_plain_entries(at, line, readable, colons), end, is_space);
      if (at == end) break;
      const std::string_view entry = token_at(at, end);
      if (!entry.starts_with("qid:")) add_entry(entry, reader);
      at += entry.size();
    }
    sort_last_row(reader);
    offsets_.push_back(std::ssize(values_));
  }

  data::Block take() {
    for (const double mark : marks_.values()) std::ranges::replace(values_, mark, NAN);
    const auto copy = [](auto& items) {
      Bytes bytes =
          Bytes::copy_of(items.data(), static_cast<int64_t>(std::span(items).size_bytes()));
      items.clear();
      return bytes;
    };
    const int64_t rows = std::ssize(labels_);
    data::Block block{rows,
                      {data::Tensor::csr(data::DType::float64, columns_, copy(values_),
                                         copy(indices_), copy(offsets_)),
                       data::Tensor::dense(data::DType::float64, rows, 1, copy(labels_))}};
    offsets_.push_back(0);
    return block;
  }

 private:
  [[nodiscard]] std::optional<double> value_of(std::string_view text) const {
    return marks_.has_text(text) ? NAN : parse_number(text);
  }

  // The fast path, for entries that are a plain index:value after one space. Returns their end,
  // and drops the colons before `at`. Each starts from its colon, so that none waits for the one
  // before.
  [[gnu::noinline]] const char* add_plain_entries(const char* at, std::string_view line,
                                                  const char* readable,
                                                  std::span<const char* const>& colons) {
    const char* const end = line.data() + line.size();
    while (!colons.empty() && colons.front() < at) colons = colons.subspan(1);
    // A few at a time, so that no vector's size is read and written for each.
    std::array<int32_t, 128> indices;  // NOLINT(*-member-init)
    std::array<double, 128> values;    // NOLINT(*-member-init)
    for (size_t count = values.size(); count == values.size(); colons = colons.subspan(count)) {
      const size_t most = std::min(values.size(), colons.size());
      for (count = 0; count < most; ++count) {
        const char* const colon = colons[count];
        const auto [first, index] = index_before(colon, line.data());
        if (first != at + 1 || first == colon || !is_space(*at) || index >= columns_) break;
        const char* next = read_plain_number(colon + 1, end, readable, '.', values[count]);
        if (next == nullptr || (next != end && !is_space(*next))) break;
        indices[count] = static_cast<int32_t>(index);
        at = next;
      }
      indices_.insert(indices_.end(), indices.begin(), indices.begin() + count);
      values_.insert(values_.end(), values.begin(), values.begin() + count);
    }
    return at;
  }

  void add_entry(std::string_view entry, const RecordReader& reader) {
    const char* const end = entry.data() + entry.size();
    const char* const colon = std::find(entry.data(), end, ':');
    const auto [first, index] = index_before(colon, entry.data());
    if (first != entry.data() || first == colon || colon == end) {
      throw input_error("{}: {} is not index:value", reader.where(), in_quotes(entry));
    }
    if (index >= columns_) {
      throw input_error("{}: the index of {} is above the limit of {}", reader.where(),
                        in_quotes(entry), data::max_columns - 1);
    }
    const std::string_view text(colon + 1, end);
    const std::optional<double> value = value_of(text);
    if (!value) {
      throw input_error("{}: index {}: {} is not a number{}", reader.where(), index,
                        in_quotes(text), na_values_advice);
    }
    indices_.push_back(static_cast<int32_t>(index));
    values_.push_back(*value);
  }

  void sort_last_row(const RecordReader& reader) {
    const auto indices = std::span(indices_).subspan(offsets_.back());
    const auto values = std::span(values_).subspan(offsets_.back());
    if (std::ranges::adjacent_find(indices, std::greater_equal{}) == indices.end()) return;
    std::vector<std::pair<int32_t, double>> entries;
    for (size_t k = 0; k < indices.size(); ++k) entries.emplace_back(indices[k], values[k]);
    std::ranges::sort(entries, {}, &std::pair<int32_t, double>::first);
    for (size_t k = 0; k < indices.size(); ++k) std::tie(indices[k], values[k]) = entries[k];
    const auto twice = std::ranges::adjacent_find(indices);
    if (twice == indices.end()) return;
    throw input_error("{}: index {} stands twice", reader.where(), *twice);
  }

  int64_t columns_;
  const MissingMarks& marks_;
  ColonFinder finder_;
  std::vector<double> labels_;
  std::vector<double> values_;
  std::vector<int32_t> indices_;
  std::vector<int64_t> offsets_{0};
};

data::Manifest describe_libsvm(const data::Dataset& /*dataset*/,
                               const std::vector<std::string>& files, const Root& root) {
  data::Manifest manifest{.text = true};
  manifest.schema = {
      {std::string(data::features_name), data::DType::float64, data::Layout::csr, {0}},
      {std::string(data::targets_name), data::DType::float64, data::Layout::dense, {}}};
  for (const std::string& path : files) {
    manifest.files.push_back(TextFile(File(root, path)).entry());
  }
  return manifest;
}

class LibsvmSource final : public Source {
 public:
  LibsvmSource(const data::Dataset& dataset, const data::Catalog& catalog, const Root& root)
      : manifest_(catalog.manifest()), files_(root, manifest_.files), marks_(dataset.na_values) {}

  [[nodiscard]] wire::TextIndex index(const wire::TextChunk& chunk,
                                      const std::stop_token& stop) const override {
    int64_t columns = 0;
    ColonFinder finder;
    const auto count = [&](const RecordReader& reader, wire::TextSegment& segment) {
      const std::string_view line = reader.record();
      if (is_row(line)) count_row(without_comment(line), finder, segment, columns);
    };
    wire::TextIndex found = index_records(*files_.open(chunk.file), {}, chunk, stop, count);
    found.sparse_columns = columns;
    return found;
  }

  void read(data::Batch& batch) const override {
    const data::TextSpan& span = manifest_.spans.at(batch.slice.batch);
    BlockBuilder builder(batch.schema[0].columns(), marks_);
    const auto add = [&](const RecordReader& reader, int64_t row) {
      builder.add(reader);
      if (builder.is_full() || row + 1 == batch.slice.rows) batch.blocks.push_back(builder.take());
    };
    for_each_row(*files_.open(span.file), {}, span, batch, is_row, add);
  }

 private:
  const data::Manifest& manifest_;
  TextFiles files_;
  MissingMarks marks_;
};

}  // namespace

Format libsvm_format() {
  return {"libsvm", {".svm", ".libsvm"}, describe_libsvm, open_source<LibsvmSource>};
}

}  // namespace glmfeed::producer
