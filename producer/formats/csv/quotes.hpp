// Handles CSV quoting: finds where a record ends, and rewrites the record in a standard form.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/manifest.hpp"

namespace glmfeed::producer {

// The default splits plain lines, without cells or quotes.
struct RecordSyntax {
  char delimiter = '\n';  // A space stands for any run of spaces and tabs.
  // If empty, the kind of quoting is detected for each cell.
  std::optional<data::Quotes> quotes = data::Quotes::none;
  // The number of columns, if single spaces separate the header's names. Two spaces in a row may
  // then enclose an empty cell.
  size_t spaced_columns = 0;

  // The delimiter of the standard form.
  [[nodiscard]] char separator() const { return delimiter == ' ' ? '\t' : delimiter; }
};

struct RecordEnd {
  size_t length = 0;        // Up to the record's line feed, or all of the text.
  bool is_standard = true;  // Whether its quoting is already in standard form.
  std::string_view fault;   // A quoting error, unless more text follows `length`.
};

// Finds the end of the first record in `text`, whose first line has `line_length` bytes.
RecordEnd find_record_end(std::string_view text, size_t line_length, const RecordSyntax& syntax);

// Writes the standard form: one separator between cells, and doubled quotes within quoted cells.
void standardize(std::string_view record, const RecordSyntax& syntax, std::string& standard);

}  // namespace glmfeed::producer
