// Which columns of a table a run uses, in which roles, whatever the kind of its files.
#pragma once

#include <set>

#include "data/manifest.hpp"
#include "producer/formats/table/column_names.hpp"

namespace glmfeed::producer {

// Chooses by the first file, and holds the others to that.
class InputChoice {
 public:
  InputChoice(const data::Dataset& asked, const ColumnNames& first);

  // All are numbers, but for those whose kind the user or a model gives.
  [[nodiscard]] const std::vector<data::Input>& inputs() const { return inputs_; }
  // Throws if a file lacks one of the inputs, or would bring another, or has a key that is in
  // doubt.
  void check(const ColumnNames& header);
  // Of the files that were checked.
  [[nodiscard]] std::vector<std::string> warnings() const {
    return {warnings_.begin(), warnings_.end()};
  }
  // Gives an input the kind that its cells show, if its role allows that and none was given.
  void settle(data::Input& input, data::InputKind seen) const;

 private:
  data::Dataset dataset_;
  std::string first_path_;
  std::vector<data::Input> inputs_;
  std::vector<std::string> checked_names_;
  std::set<std::string> warnings_;
};

std::vector<int64_t> positions_of(const std::vector<data::Input>& inputs,
                                  const ColumnNames& header);
// The input in each column, or null.
std::vector<const data::Input*> inputs_by_column(const std::vector<data::Input>& inputs,
                                                 const ColumnNames& header);

// Throws unless a peer's manifest has the schema that follows from its inputs.
void check_table_layout(const data::Manifest& manifest);

}  // namespace glmfeed::producer
