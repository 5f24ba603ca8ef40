// Reads a column file row by row, as a RowTable.
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "data/levels.hpp"
#include "producer/formats/columnar/cells.hpp"
#include "producer/formats/columnar/table_file.hpp"
#include "producer/formats/table/row_table.hpp"

namespace glmfeed::producer {
namespace {

constexpr int64_t rows_per_piece = 65536;

class ColumnRows final : public RowTable {
 public:
  ColumnRows(const Root& root, const data::Dataset& table)
      : table_file_(root, table.paths[0], table),
        memory_(std::get_if<MemoryTable>(root.in_memory(table.paths[0]))),
        pieces_(table_file_.layout().columns.size()) {}

  [[nodiscard]] const ColumnNames& header() const override { return table_file_.header(); }
  [[nodiscard]] int64_t bytes() const override { return table_file_.layout().bytes; }
  [[nodiscard]] std::vector<std::string> listed_levels(int64_t column) const override {
    if (memory_ == nullptr) return {};
    auto levels = memory_->columns[column].second.levels.value_or(std::vector<std::string>());
    for (std::string& level : levels) level = level_of(level);
    return levels;
  }

  [[nodiscard]] bool may_hold_words(int64_t column) const override {
    return table_file_.layout().columns[column].kind == ColumnKind::text;
  }

  [[nodiscard]] bool is_category(int64_t column) const override {
    return table_file_.layout().columns[column].is_category ||
           (memory_ != nullptr && may_hold_words(column));
  }
  [[nodiscard]] std::vector<std::string> declared_order(int64_t column) override {
    std::vector<std::string> longest;
    if (table_file_.layout().columns[column].order != ColumnOrder::stored) return longest;
    for (const auto& own : pieces_[column].cursor->dictionaries(0, table_file_.layout().rows)) {
      if (own.size() > longest.size()) longest = own;
    }
    for (std::string& level : longest) level = level_of(level);
    return longest;
  }

  bool next() override {
    if (++row_ == first_row_ + rows_per_piece) {
      first_row_ = row_;
      for (Piece& piece : pieces_) piece = {std::move(piece.cursor), std::move(piece.initials)};
    }
    return row_ < table_file_.layout().rows;
  }

  [[nodiscard]] bool is_missing(int64_t column) override { return code(column) < 0; }

  [[nodiscard]] std::string_view text(int64_t column) override {
    const int32_t found = code(column);
    return found < 0 ? std::string_view() : pieces_[column].levels[found];
  }

  [[nodiscard]] double number(int64_t column) override {
    Piece& piece = pieces_[column];
    if (piece.numbers.size() == 0) {
      const bool is_optional = std::ranges::count(needed_, column) == 0;
      const std::string_view advice = is_optional ? "; [[features]] chooses the columns" : "";
      table_file_.check_type(column, advice);
      const Cells cells = read(column);
      const auto [values, word] = as_numbers(cells, is_optional);
      if (word) {
        throw input_error("{}: {} is not a number{}", table_file_.where(first_row_ + *word, column),
                          in_quotes(spelling_of(cells, *word)), advice);
      }
      if (cells.levels) refuse_colliding_initials(cells, column, advice);
      piece.numbers = values;
    }
    const double value = piece.numbers.as<double>()[row_ - first_row_];
    if (std::isinf(value)) throw input_error("{}: {} is not a finite number", where(column), value);
    return value;
  }

  [[nodiscard]] std::string where() const override {
    return fmt::format("{}: row {}", header().path(), row_);
  }
  [[nodiscard]] std::string where(int64_t column) const override {
    return table_file_.where(row_, column);
  }

 private:
  // A column's cells from `first_row_`, in the forms that were asked for.
  struct Piece {
    std::unique_ptr<ColumnCursor> cursor;
    std::set<std::string> initials;  // The one-letter cells of all rows so far.
    Bytes numbers;
    Bytes codes;
    std::vector<std::string> levels;
  };

  Cells read(int64_t column) {
    const int64_t rows = std::min(rows_per_piece, table_file_.layout().rows - first_row_);
    return table_file_.read(column, first_row_, rows, pieces_[column].cursor);
  }

  void refuse_colliding_initials(const Cells& text, int64_t column, std::string_view advice) {
    std::set<std::string>& initials = pieces_[column].initials;
    for (const std::string& level : *text.levels) {
      if (trim(level).size() == 1) initials.emplace(trim(level));
    }
    if (!data::initials_collide(initials)) return;
    throw input_error(
        "{}: column {} has N beside F or T beside Y, so it holds labels, not numbers{}",
        header().path(), in_quotes(header().names()[column]), advice);
  }

  int32_t code(int64_t column) {
    Piece& piece = pieces_[column];
    if (piece.codes.size() == 0) {
      const Cells cells = as_text(read(column));
      piece.codes = cells.values;
      for (const std::string& text : *cells.levels) piece.levels.push_back(level_of(text));
    }
    return piece.codes.as<int32_t>()[row_ - first_row_];
  }

  TableFile table_file_;
  const MemoryTable* memory_;
  std::vector<Piece> pieces_;
  int64_t first_row_ = 0;
  int64_t row_ = -1;
};

}  // namespace

std::unique_ptr<RowTable> open_column_rows(const Root& root, const data::Dataset& table) {
  return std::make_unique<ColumnRows>(root, table);
}

}  // namespace glmfeed::producer
