#include "trainer/predict/table_sinks.hpp"

#include <fmt/chrono.h>
#include <charconv>
#include <cmath>
#include <functional>

#include "base/bytes.hpp"
#include "data/npy_header.hpp"

namespace glmfeed::trainer {
namespace {

// Appends a CSV cell, quoted where it must be. Unless it is verbatim, text that a spreadsheet would
// run as a formula gets a leading apostrophe.
void append_text(std::string_view text, bool is_verbatim, std::string& line) {
  double number = 0;
  const char* end = text.data() + text.size();
  const bool is_formula = !is_verbatim && !text.empty() &&
                          std::string_view("=+-@\t\r").find(text[0]) != text.npos &&
                          std::from_chars(text.data(), end, number).ptr != end;
  if (!is_formula && text.find_first_of(",\"\r\n") == text.npos) {
    line += text;
    return;
  }
  line += is_formula ? "\"'" : "\"";
  for (const char character : text) line.append(character == '"' ? 2 : 1, character);
  line += '"';
}

// As in ISO 8601.
std::string time_text(const std::string& cell, const data::TextColumn& column) {
  int64_t ticks = 0;
  std::from_chars(cell.data(), cell.data() + cell.size(), ticks);
  if (column.type == data::CellType::days) return fmt::format("{:%F}", fmt::gmtime(ticks * 86'400));
  const int digits = column.type == data::CellType::millis   ? 3
                     : column.type == data::CellType::micros ? 6
                                                             : 9;
  const int64_t second = std::llround(std::pow(10, digits));
  const int64_t rest = (ticks % second + second) % second;
  return fmt::format("{:%F %T}{}{}", fmt::gmtime(ticks / second - (ticks % second < 0 ? 1 : 0)),
                     rest == 0 ? "" : fmt::format(".{:0{}}", rest, digits),
                     column.is_utc ? "Z" : "");
}

class CsvSink final : public data::TableSink {
 public:
  explicit CsvSink(AtomicFile& out) : out_(out) {}

  void write(const data::Table& part) override {
    if (!std::exchange(has_header_, true)) {
      for (const data::TextColumn& column : part.texts) add_cell(column.name, column.is_verbatim);
      for (const data::NumberColumn& column : part.numbers) add_cell(column.name, false);
      pending_.back() = '\n';
    }
    for (size_t row = 0; row < part.rows(); ++row) {
      add_row(part, row);
      if (std::ssize(pending_) >= mebibyte) out_.write(std::exchange(pending_, {}));
    }
    out_.write(std::exchange(pending_, {}));
  }

 private:
  void add_cell(std::string_view text, bool is_verbatim) {
    append_text(text, is_verbatim, pending_);
    pending_ += ',';
  }

  void add_row(const data::Table& part, size_t row) {
    const size_t start = pending_.size();
    for (const data::TextColumn& column : part.texts) {
      const std::optional<std::string>& cell = column.cells[row];
      add_cell(!cell                                 ? ""
               : column.type >= data::CellType::days ? time_text(*cell, column)
                                                     : *cell,
               column.is_verbatim);
    }
    for (const data::NumberColumn& column : part.numbers) {
      if (!std::isnan(column.values[row]))
        fmt::format_to(std::back_inserter(pending_), "{}", column.values[row]);
      pending_ += ',';
    }
    pending_.pop_back();
    pending_ += pending_.size() == start ? "\"\"\n" : "\n";  // Readers would skip an empty line.
  }

  AtomicFile& out_;
  bool has_header_ = false;
  std::string pending_;
};

class NumberSink final : public data::TableSink {
 public:
  explicit NumberSink(std::function<void(std::span<const double>)> put) : put_(std::move(put)) {}

  void write(const data::Table& part) override {
    std::vector<double> values;
    values.reserve(part.rows() * part.numbers.size());
    for (size_t row = 0; row < part.rows(); ++row) {
      for (const data::NumberColumn& column : part.numbers) values.push_back(column.values[row]);
    }
    put_(values);
  }

 private:
  std::function<void(std::span<const double>)> put_;
};

}  // namespace

std::unique_ptr<data::TableSink> make_csv_sink(AtomicFile& out) {
  return std::make_unique<CsvSink>(out);
}

std::unique_ptr<data::TableSink> make_npy_sink(AtomicFile& out, const std::vector<int64_t>& shape) {
  out.write(data::format_npy_header(data::DType::float64, shape));
  return std::make_unique<NumberSink>([&out](std::span<const double> values) {
    out.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  });
}

std::unique_ptr<data::TableSink> make_memory_sink(std::vector<double>& out) {
  return std::make_unique<NumberSink>([&out](std::span<const double> values) {
    out.insert(out.end(), values.begin(), values.end());
  });
}

}  // namespace glmfeed::trainer
