#include "producer/csv_table.hpp"

#include <cmath>

#include "producer/text.hpp"

namespace glmfeed {

CsvTable::CsvTable(const Root& root, const std::string& name)
    : file_(root, name),
      header_(file_),
      offset_(header_.entry().text_begin),
      line_(header_.entry().first_line - 1) {}

int64_t CsvTable::column(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (header_.has(std::string(name))) return header_.find({std::string(name)})[0];
  }
  return header_.find({std::string(*names.begin())})[0];
}

bool CsvTable::next() {
  constexpr int64_t piece_bytes = 8 * mebibyte;
  while (!unread_.empty() || offset_ < file_.size()) {
    if (unread_.empty()) {
      piece_ = file_.read(offset_, file_.next_line(offset_ + piece_bytes) - offset_);
      unread_ = piece_.text();
      offset_ += piece_.size();
    }
    const std::string_view line = take_line(unread_);
    ++line_;
    if (!has_cells(line)) continue;
    split(line);
    return true;
  }
  return false;
}

void CsvTable::split(std::string_view line) {
  const size_t expected = header_.names().size();
  cells_.clear();
  while (true) {
    const size_t length = cell_length(line, header_.delimiter());
    if (length == std::string_view::npos) {
      throw input_error("{}: a quote is not closed on its line", where());
    }
    cells_.push_back(cell_content(line.substr(0, length)));
    if (length == line.size()) break;
    line.remove_prefix(length + 1);
  }
  while (cells_.size() > expected && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() != expected) {
    throw input_error("{}: the row has {} cells, but the header has {}", where(), cells_.size(),
                      expected);
  }
}

double CsvTable::number(int64_t column) const {
  const std::optional<double> value = read_cell(cells_[column]);
  if (!value || std::isinf(*value)) {
    throw input_error("{}: {} is not a {}number", where(column), in_quotes(cells_[column]),
                      value ? "finite " : "");
  }
  return *value;
}

std::string CsvTable::where() const { return fmt::format("{}:{}", file_.name(), line_); }

std::string CsvTable::where(int64_t column) const {
  return fmt::format("{}: column \"{}\"", where(), header_.names()[column]);
}

}  // namespace glmfeed
