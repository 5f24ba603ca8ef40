// Chooses the columns of a table that a run uses (its inputs) and their roles, for any format.
#pragma once

#include <set>

#include "data/manifest.hpp"
#include "producer/formats/table/column_names.hpp"

namespace glmfeed::producer {

// The first file decides the inputs, and the other files are checked against them.
class InputChoice {
 public:
  InputChoice(const data::Dataset& asked, const ColumnNames& first);

  // An input is a number, unless the user or a fitted model gives its kind.
  [[nodiscard]] const std::vector<data::Input>& inputs() const { return inputs_; }
  // Throws if a file lacks an input, would add one, or has an ambiguous partition key.
  void check(const ColumnNames& header);
  // The warnings from all calls of `check`.
  [[nodiscard]] std::vector<std::string> warnings() const {
    return {warnings_.begin(), warnings_.end()};
  }
  // Gives an input the kind seen in its cells, if its role allows that and no kind was declared.
  void infer_kind(data::Input& input, data::InputKind seen) const;

 private:
  data::Dataset dataset_;
  std::string first_path_;
  std::vector<data::Input> inputs_;
  std::vector<std::string> checked_names_;
  std::set<std::string> warnings_;
};

// The field that names the column with one of `data::row_roles`, for messages.
inline std::string field_of(data::Role role) {
  return role == data::Role::group ? "fold_by" : std::string(name_of(role));
}

std::vector<int64_t> positions_of(const std::vector<data::Input>& inputs,
                                  const ColumnNames& header);
// The input in each column, or null.
std::vector<const data::Input*> inputs_by_column(const std::vector<data::Input>& inputs,
                                                 const ColumnNames& header);

// Throws unless a peer's manifest has the schema that follows from its inputs.
void check_table_layout(const data::Manifest& manifest);

}  // namespace glmfeed::producer
