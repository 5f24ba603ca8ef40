#include "producer/formats/table/formula_inputs.hpp"

#include <cmath>
#include <map>
#include <set>

#include "base/text.hpp"
#include "design/formula.hpp"
#include "producer/formats/table/input_choice.hpp"

namespace glmfeed::producer {
namespace {

// The columns of one file that a formula names.
struct FormulaPlaces {
  [[nodiscard]] std::vector<int64_t> of(const std::vector<const design::Node*>& columns) const {
    std::vector<int64_t> positions;
    positions.reserve(columns.size());
    for (const design::Node* column : columns)
      positions.push_back(find_formula_column(header, text, *column));
    return positions;
  }
  [[nodiscard]] std::set<int64_t> set_of(const std::vector<const design::Node*>& columns) const {
    const std::vector<int64_t> positions = of(columns);
    return {positions.begin(), positions.end()};
  }

  const ColumnNames& header;
  std::string_view text;
};

// All columns but those that are taken, in use or excluded.
std::vector<std::string> dot_columns(const FormulaPlaces& places, const design::Formula& formula,
                                     std::set<int64_t> taken,
                                     const std::vector<data::Input>& inputs,
                                     const data::Dataset& dataset) {
  const ColumnNames& header = places.header;
  for (const auto& positions : {positions_of(inputs, header), header.find(dataset.excluded)})
    taken.insert(positions.begin(), positions.end());
  taken.merge(places.set_of(formula.absorbed_columns()));
  for (const std::vector<std::string>& names : cluster_columns(header, dataset)) {
    for (const int64_t position : header.find(names)) taken.insert(position);
  }
  std::vector<std::string> dot;
  for (const int64_t position : header.data_columns()) {
    if (!taken.contains(position)) dot.push_back(header.names()[position]);
  }
  // A column that is taken away may be spelled in another letter case.
  for (const design::Node* column : formula.removed_columns())
    std::ranges::replace(dot, header.names()[places.of({column})[0]], column->text);
  return dot;
}

// A column that only clusters read needs no list of its levels.
void add_clusters(const ColumnNames& header, const data::Dataset& dataset,
                  std::vector<data::Input>& inputs, data::FormulaSpec& spec) {
  spec.clusters = cluster_columns(header, dataset);
  for (const std::vector<std::string>& names : spec.clusters) {
    for (const int64_t position : header.find(names)) {
      if (std::ranges::count(positions_of(inputs, header), position) == 0)
        inputs.push_back({header.names()[position], data::Role::cluster, data::InputKind::hashed});
    }
  }
}

// Without a formula's text, every feature is a term.
void add_plain_inputs(std::vector<data::Input>& inputs, data::FormulaSpec& spec) {
  for (data::Input& input : inputs) {
    if (spec.imputes && input.role == data::Role::feature) input.fill = NAN;
  }
  spec.row_values = 2 * std::ssize(inputs);
}

void add_term_inputs(const ColumnNames& header, const data::Dataset& dataset,
                     std::vector<data::Input>& inputs, data::FormulaSpec& spec) {
  const FormulaPlaces places{header, spec.text};
  design::Formula formula = design::Formula::parse(spec.text, spec.dot);
  const bool has_target = !dataset.for_model || !dataset.targets.empty();
  const std::set<int64_t> of_target =
      has_target ? places.set_of(formula.target_columns()) : std::set<int64_t>();
  if (formula.has_dot && !follows_model(dataset)) {
    spec.dot = dot_columns(places, formula, of_target, inputs, dataset);
    formula = design::Formula::parse(spec.text, spec.dot);
  }
  // Throws at a misspelled name after a minus, which would leave its column in the model.
  if (!follows_model(dataset)) static_cast<void>(places.of(formula.removed_columns()));

  std::map<int64_t, size_t> input_at;
  for (const int64_t position : positions_of(inputs, header))
    input_at.emplace(position, input_at.size());
  const auto use = [&](int64_t position, data::Role role) -> data::Input& {
    const auto [place, is_new] = input_at.try_emplace(position, inputs.size());
    return is_new ? inputs.emplace_back(data::Input{header.names()[position], role})
                  : inputs[place->second];
  };
  const std::set<int64_t> of_offsets = places.set_of(formula.offset_columns());
  for (const int64_t position : places.of(formula.term_columns())) {
    data::Input& input = use(position, data::Role::feature);
    if (spec.imputes && input.role == data::Role::feature && !of_offsets.contains(position) &&
        !of_target.contains(position)) {
      input.fill = NAN;
    }
  }
  for (const int64_t position : of_offsets) use(position, data::Role::feature);
  for (const design::Node* column : formula.level_columns()) {
    if (!header.has(column->text) && !has_target) continue;
    data::Input& input = use(places.of({column})[0], data::Role::feature);
    if (data::is_row_term(input.tensor()))
      throw design::formula_error(spec.text, column->begin, "a weight or offset has no levels");
    input.kind = data::InputKind::category;
  }
  for (const int64_t position :
       places.of(formula.columns_only_in(design::Variable::Kind::hashed))) {
    data::Input& input = use(position, data::Role::feature);
    if (input.role != data::Role::feature) continue;
    input.kind = data::InputKind::hashed;
    if (input.fill) input.fill = data::level_hash(data::missing_level);
  }
  for (const int64_t position : places.of(formula.absorbed_columns()))
    use(position, data::Role::feature).is_absorbed = true;
  for (const int64_t position : of_target) use(position, data::Role::target);
  spec.row_values = std::ssize(inputs);
  for (const auto& term : formula.terms) spec.row_values += formula.width_of(term);
}

}  // namespace

int64_t find_formula_column(const ColumnNames& header, std::string_view formula,
                            const design::Node& column) {
  if (header.has(column.text)) return header.find({column.text})[0];
  throw design::formula_error(formula, column.begin,
                              header.path() + " has " + header.no_column(column.text));
}

std::vector<std::vector<std::string>> cluster_columns(const ColumnNames& header,
                                                      const data::Dataset& dataset) {
  std::vector<std::vector<std::string>> ways;
  for (std::string_view rest :
       {std::string_view(dataset.cluster), std::string_view(dataset.second_cluster)}) {
    if (rest.empty()) continue;
    std::vector<std::string>& names = ways.emplace_back();
    for (size_t end = 0;
         !header.has(std::string(rest)) && (end = rest.find_first_of(":^")) != rest.npos;
         rest.remove_prefix(end + 1)) {
      names.emplace_back(trim(rest.substr(0, end)));
    }
    names.emplace_back(trim(rest));
  }
  return ways;
}

void add_formula_inputs(const ColumnNames& header, const data::Dataset& dataset,
                        std::vector<data::Input>& inputs, data::FormulaSpec& spec) {
  spec.text.empty() ? add_plain_inputs(inputs, spec)
                    : add_term_inputs(header, dataset, inputs, spec);
  add_clusters(header, dataset, inputs, spec);
}

}  // namespace glmfeed::producer
