// Where a record with quoted cells ends, and its spelling in the one form that cells are read from.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/manifest.hpp"

namespace glmfeed::producer {

// The default is that of plain lines.
struct RecordSyntax {
  char delimiter = '\n';  // A space stands for any run of spaces and tabs.
  std::optional<data::Quotes> quotes =
      data::Quotes::none;  // Nothing: each quoted cell shows its own kind.
  // If single spaces part the header's names: how many. Two spaces may then hold an empty cell.
  size_t spaced_columns = 0;

  // The delimiter of the standard form.
  [[nodiscard]] char separator() const { return delimiter == ' ' ? '\t' : delimiter; }
};

struct RecordEnd {
  size_t length = 0;        // Up to its line feed, or all of the text.
  bool is_standard = true;  // As far as its quotes go.
  std::string_view fault;   // What is wrong with its quotes, if no more text follows `length`.
};

// Of the record that `text` starts with, whose first line has `line_length`.
RecordEnd find_record_end(std::string_view text, size_t line_length, const RecordSyntax& syntax);

// Spells a record with one separator between cells, and with doubled quotes in quoted cells.
void standardize(std::string_view record, const RecordSyntax& syntax, std::string& standard);

}  // namespace glmfeed::producer
