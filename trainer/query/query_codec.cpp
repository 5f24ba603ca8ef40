#include "trainer/query/query_codec.hpp"

#include "base/serializer.hpp"
#include "trainer/query/folds.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {

void list_fields(Fields& field, SoftmaxGroup& group) {
  field("first", group.first);
  field("classes", group.classes);
  field("pairs", group.has_pairs);
  field("measure", group.measure);
}

void list_fields(Fields& field, Folds& folds) {
  field("kind", folds.kind);
  field("count", folds.count);
  field("seed", folds.seed);
  field("grain", folds.grain);
  field("groups", folds.groups);
  field("group_folds", folds.group_folds);
}

void list_fields(Fields& field, TallyAxis& axis) {
  field("column", axis.column);
  field("in_codes", axis.is_in_codes);
  field("levels", axis.levels);
  field("edges", axis.edges);
  field("only_weights", axis.has_only_weights);
}

void list_fields(Fields& field, TallyRequest& request) {
  field("null_intercepts", request.null_intercepts);
  field("rate_edges", request.rate_edges);
  field("axes", request.axes);
}

namespace {

using CodingPair = std::pair<double, double>;

// A column of a query without its coefficients, and with its choice of folds.
struct ColumnDescription {
  void list_fields(Fields& field) {
    field("terms", column.wanted);
    field("target", column.target);
    CodingPair coding{column.coding.low, column.coding.high};
    field("coding", coding);
    column.coding = {coding.first, coding.second};
    field("measure", column.measure);
    field("shape", shape);
    field("pair", column.is_pair);
    if (field.is_loading() || !column.working_set.is_empty())
      field.optional("working_set", column.working_set);
    if (field.is_loading() || column.replicate >= 0) field.optional("replicate", column.replicate);
    if (field.is_loading() || column.is_early) field.optional("early", column.is_early);
    if (field.is_loading() || column.is_for_loss) field.optional("for_loss", column.is_for_loss);
    if (!field.is_loading() && choice.is_all()) return;
    field.optional("fold", choice.fold);
    field.optional("alone", choice.is_alone);
    if (field.is_loading() || choice.first >= 0) field.optional("first", choice.first);
  }

  QueryColumn column;
  double shape = 0;
  FoldChoice choice;
};

struct SparsityDescription {
  void list_fields(Fields& field) {
    field("entries", sparsity.entries);
    field("random", sparsity.is_random);
    field("memory", sparsity.has_memory);
    field("difference", is_difference);
  }

  Sparsity sparsity;
  bool is_difference = false;
};

// The first frame of a query's broadcast, as docs/protocol.md gives it.
struct QueryDescription {
  void list_fields(Fields& field) {
    field.include(likelihood);
    field("device", device);
    field("classes", classes);
    field("codings", codings);
    field("columns", columns);
    field("groups", groups);
    if (field.is_loading() || folds) field.optional("folds", folds);
    if (field.is_loading() || sparsity) field.optional("sparsity", sparsity);
    if (field.is_loading() || pairs) field.optional("level_pairs", pairs);
    if (field.is_loading() || used_columns) field.optional("used_columns", used_columns);
    if (field.is_loading() || !curves.empty()) field.optional("curves", curves);
    if (field.is_loading() || bootstrap_seed != 0) field.optional("bootstrap_seed", bootstrap_seed);
    if (field.is_loading() || tally) field.optional("tally", tally);
  }

  Likelihood likelihood;
  std::string device;
  std::vector<double> classes;
  std::vector<CodingPair> codings;
  std::vector<ColumnDescription> columns;
  std::vector<SoftmaxGroup> groups;
  std::optional<Folds> folds;
  std::optional<SparsityDescription> sparsity;
  std::optional<int64_t> pairs;         // In all cross tables.
  std::optional<int64_t> used_columns;  // How many, if the design leaves out the unused ones.
  std::vector<data::CurveSpec> curves;  // If they are not the manifest's.
  uint64_t bootstrap_seed = 0;
  std::optional<TallyRequest> tally;
};

void read_vector(std::span<const Bytes> frames, const std::vector<std::span<double>>& parts) {
  int64_t length = 0;
  for (const std::span<double> part : parts) {
    std::ranges::fill(part, 0.0);
    length += std::ssize(part);
  }
  wire::check_vector(frames, length);
  wire::add_vector(frames, parts);
}

std::shared_ptr<const Folds> checked_folds(const Folds& folds, const data::Manifest& manifest) {
  const auto is_fold = [&](int32_t fold) { return fold >= 0 && fold < folds.count; };
  if (folds.count < 1 || folds.held_out() > max_folds || folds.grain < 1 ||
      folds.grain > max_count || folds.groups.size() != folds.group_folds.size() ||
      !std::ranges::all_of(folds.group_folds, is_fold) ||
      (folds.kind == FoldKind::group &&
       data::find_tensor(manifest.schema, data::groups_name) < 0)) {
    throw run_error("a query's folds do not fit the data");
  }
  return std::make_shared<Folds>(folds);
}

// For each table, the count of each major level's partners, and then all partners.
std::vector<double> flattened(const CrossTables& tables) {
  std::vector<double> values;
  for (const CrossTable& table : tables) {
    for (size_t level = 1; level < table.starts.size(); ++level)
      values.push_back(static_cast<double>(table.starts[level] - table.starts[level - 1]));
    values.insert(values.end(), table.partners.begin(), table.partners.end());
  }
  return values;
}

// Fills empty tables from what `flattened` gave.
void unflatten(std::span<const double> values, CrossTables& tables) {
  size_t used = 0;
  const auto next = [&](int32_t least, int32_t most) {
    if (used == values.size() || !(values[used] >= least && values[used] <= most))
      throw run_error("a query's pairs of levels do not fit the data");
    return static_cast<int32_t>(values[used++]);
  };
  for (CrossTable& table : tables) {
    for (size_t level = 1; level < table.starts.size(); ++level)
      table.starts[level] = table.starts[level - 1] + next(0, table.minor_levels);
    for (size_t level = 1; level < table.starts.size(); ++level) {
      for (int32_t least = 0; std::ssize(table.partners) < table.starts[level];)
        least = 1 + table.partners.emplace_back(next(least, table.minor_levels - 1));
    }
  }
}

bool is_valid_working_set(const QueryColumn& column, int64_t features) {
  std::vector<int32_t> sorted = column.working_set.positions;
  std::ranges::sort(sorted);
  if (sorted.empty()) return column.working_set.known == 0;
  return column.wanted >= SumsWanted::gradient && column.wanted != SumsWanted::product &&
         std::ssize(sorted) <= max_working_set && column.working_set.positions[0] == 0 &&
         sorted[0] == 0 && sorted.back() <= features &&
         std::ranges::adjacent_find(sorted) == sorted.end() && column.working_set.known >= 0 &&
         column.working_set.known <= std::ssize(sorted);
}

design::Design with_columns(const design::Design& whole, std::span<const double> columns) {
  if (!(columns.front() >= 0 && columns.back() < static_cast<double>(whole.features)) ||
      std::ranges::adjacent_find(columns, [](double a, double b) { return !(a + 1 <= b); }) !=
          columns.end()) {
    throw run_error("a query's used columns do not fit the data");
  }
  return whole.with_only({columns.begin(), columns.end()});
}

std::shared_ptr<const TallyRequest> checked_tally(const TallyRequest& request, const Query& query,
                                                  const data::Manifest& manifest) {
  int64_t bins = 0;
  const auto fits = [&](const TallyAxis& axis) {
    const int tensor = data::find_tensor(manifest.schema,
                                         axis.is_in_codes ? data::codes_name : data::features_name);
    return tensor >= 0 && manifest.schema[tensor].layout == data::Layout::dense &&
           axis.column >= 0 && axis.column < manifest.schema[tensor].columns() &&
           axis.levels >= 0 && axis.levels <= data::max_columns &&
           (bins += axis.bins()) <= 2 * data::max_columns &&
           (axis.has_only_weights || request.predicts());
  };
  const auto has_each = [&](const auto& list) {
    return list.empty() || list.size() == query.columns.size();
  };
  if (manifest.is_recording() || !has_each(request.null_intercepts) ||
      !has_each(request.rate_edges) || !std::ranges::all_of(request.axes, fits)) {
    throw run_error("a query's tally does not fit the data");
  }
  return std::make_shared<TallyRequest>(request);
}

void check_wanted_sums(const Query& query) {
  const bool has_slots = query.design.has_levels() && query.design.layout == data::Layout::csr;
  const auto is_centred = [&](int32_t j) { return j >= 0 && query.centre[j] != 0; };
  const auto suits = [&](const QueryColumn& column) {
    if (!is_valid_working_set(column, query.features())) return false;
    if ((column.wanted == SumsWanted::tally) != (query.tally != nullptr)) return false;
    if (column.wanted != SumsWanted::product) return has_slots || !is_by_level(column.wanted);
    return query.design.history() == nullptr && query.softmax_groups.empty() &&
           &column != query.columns.data();
  };
  if (!std::ranges::all_of(query.columns, suits) ||
      ((query.tally || query.has_replicates()) &&
       (query.folds.assignment || query.minibatch.sparsity)) ||
      (query.has_working_sets() && query.design.history() != nullptr) ||
      (has_slots && std::ranges::any_of(TableLayout(query.design).slot_features, is_centred))) {
    throw run_error("a query wants sums that the data cannot give");
  }
}

void check_ranges(const Query& query, const Instructions& instructions,
                  const data::Manifest& manifest) {
  const int y = data::find_tensor(manifest.schema, data::targets_name);
  const int64_t targets = y < 0 ? 0 : manifest.schema[y].columns();
  const int64_t columns = std::ssize(query.columns);
  const auto has_target = [&](const QueryColumn& column) {
    return column.target >= 0 && column.target < targets;
  };
  const auto has_fold = [&](FoldChoice choice) {
    return choice.fold < (query.folds.assignment ? query.folds.assignment->count : 0);
  };
  const auto has_columns = [&](const SoftmaxGroup& group) {
    return group.first >= 0 && group.classes > 0 && group.classes <= columns &&
           group.columns() <= columns - group.first;
  };
  if (columns == 0 || data::find_tensor(manifest.schema, data::features_name) < 0 ||
      !std::ranges::all_of(query.columns, has_target) ||
      !std::ranges::all_of(query.folds.choices, has_fold) ||
      !std::ranges::all_of(query.softmax_groups, has_columns) ||
      (!instructions.codings.empty() && std::ssize(instructions.codings) != targets) ||
      (query.minibatch.sparsity && (query.minibatch.sparsity->entries < 1 ||
                                    std::ranges::count(query.columns, SumsWanted::gradient,
                                                       &QueryColumn::wanted) != columns))) {
    throw run_error("a query does not fit the data");
  }
}

}  // namespace

Bytes describe(const Query& query, const Instructions& instructions) {
  QueryDescription description{query.likelihood, instructions.device, instructions.classes};
  for (const Coding coding : instructions.codings)
    description.codings.emplace_back(coding.low, coding.high);
  for (size_t c = 0; c < query.columns.size(); ++c) {
    QueryColumn own = query.columns[c];
    own.coefficients = std::vector<double>();
    const double shape = query.rule(own).likelihood.shape;
    description.columns.push_back({std::move(own), shape, query.folds.choice(c)});
  }
  description.groups = query.softmax_groups;
  if (query.folds.assignment) description.folds = *query.folds.assignment;
  if (const auto& sparsity = query.minibatch.sparsity)
    description.sparsity = {*sparsity, query.minibatch.is_difference};
  if (query.cross_tables) description.pairs = count_pairs(*query.cross_tables);
  if (query.design.used_columns() != nullptr) description.used_columns = query.features();
  if (query.design.has_own_curves()) description.curves = query.design.curves();
  description.bootstrap_seed = query.bootstrap_seed;
  if (query.tally) description.tally = *query.tally;
  return Bytes::copy_of(Fields::save([&](Fields& field) { field.include(description); }));
}

std::vector<Bytes> vectors_of(const Query& query) {
  wire::VectorWriter writer;
  writer.add(query.centre);
  if (query.minibatch.sparsity) writer.add(*query.minibatch.units);
  if (query.cross_tables) writer.add(flattened(*query.cross_tables));
  if (const design::UsedColumns* used = query.design.used_columns())
    writer.add(std::vector<double>(used->list().begin(), used->list().end()));
  return std::move(writer).finish();
}

std::vector<Bytes> coefficient_frames(const Query& query) {
  wire::VectorWriter writer;
  for (const QueryColumn& column : query.columns) writer.add(column.coefficients);
  return std::move(writer).finish();
}

std::pair<Query, Instructions> read_query(std::span<const Bytes> frames,
                                          const data::Manifest& manifest) {
  const design::Design design(manifest);
  QueryDescription description;
  try {
    Fields::load(frames.empty() ? "" : frames[0].text(), "it",
                 [&](Fields& field) { field.include(description); });
  } catch (const Error& error) {
    throw run_error("a query cannot be read: {}", error.what());
  }
  const int64_t features = description.used_columns.value_or(design.features);
  if (description.used_columns &&
      (features < 1 || features > design.features || !design.has(design::TermKind::sparse))) {
    throw run_error("a query's used columns do not fit the data");
  }
  Query query{description.likelihood, Rows::all, std::vector<double>(features), {}, design};
  query.softmax_groups = description.groups;
  Instructions instructions{description.device, {}, description.classes};
  for (const auto& [low, high] : description.codings) instructions.codings.push_back({low, high});
  for (auto& [column, shape, choice] : description.columns) {
    column.coefficients.resize(features + 1);
    column.shape = shape;
    query.columns.push_back(std::move(column));
    query.folds.choices.push_back(choice);
  }
  if (description.folds) query.folds.assignment = checked_folds(*description.folds, manifest);
  if (description.sparsity) {
    query.minibatch.sparsity = description.sparsity->sparsity;
    query.minibatch.is_difference = description.sparsity->is_difference;
  }
  check_ranges(query, instructions, manifest);
  const auto units =
      std::make_shared<std::vector<double>>(query.minibatch.sparsity ? features + 1 : 0);
  CrossTables tables;
  std::vector<double> pairs;
  if (description.pairs) {
    if (*description.pairs < 0 || *description.pairs > max_level_pairs || !design.has_levels()) {
      throw run_error("a query's pairs of levels do not fit the data");
    }
    tables = empty_cross_tables(TableLayout(design));
    pairs.resize(flattened(tables).size() + *description.pairs);
  }
  std::vector<double> used(description.used_columns.value_or(0));
  read_vector(frames.subspan(1), {query.centre, *units, pairs, used});
  if (!used.empty()) query.design = with_columns(design, used);
  if (!description.curves.empty()) query.design = design.with_curves(description.curves);
  query.bootstrap_seed = description.bootstrap_seed;
  if (description.tally) query.tally = checked_tally(*description.tally, query, manifest);
  query.minibatch.units = units;
  unflatten(pairs, tables);
  if (description.pairs) query.cross_tables = std::make_shared<CrossTables>(std::move(tables));
  check_wanted_sums(query);
  return {std::move(query), std::move(instructions)};
}

void read_coefficients(std::span<const Bytes> frames, Query& query) {
  std::vector<std::span<double>> parts;
  for (QueryColumn& column : query.columns) parts.emplace_back(column.coefficients);
  read_vector(frames, parts);
}

wire::Totals to_totals(Sums& sums, std::span<const int64_t> positions, int64_t size) {
  wire::Totals totals{sums.rows, sums.weight};
  totals.folds = sums.folds;
  for (const ColumnSums& column : sums.columns) {
    totals.is_rounded = totals.is_rounded || column.is_rounded;
    totals.losses.push_back(column.loss);
    totals.max_predictor_changes.push_back(column.max_predictor_change);
  }
  wire::VectorWriter writer;
  for (const std::span<double> vector : sums.vectors()) {
    if (positions.empty()) writer.add(vector);
    // A diagonal is two vectors.
    for (size_t first = 0; !positions.empty() && first < vector.size(); first += positions.size()) {
      writer.add(size, positions, vector.subspan(first, positions.size()));
    }
  }
  totals.frames = std::move(writer).finish();
  return totals;
}

void add_totals(const wire::Totals& totals, Sums& sums) {
  sums.rows += totals.rows;
  sums.weight += totals.weight;
  for (size_t f = 0; f < sums.folds.size(); ++f) {
    sums.folds[f].rows += totals.folds[f].rows;
    sums.folds[f].weight += totals.folds[f].weight;
  }
  for (size_t c = 0; c < sums.columns.size(); ++c) {
    sums.columns[c].loss += totals.losses[c];
    if (totals.is_rounded) sums.columns[c].is_rounded = true;
    sums.columns[c].max_predictor_change =
        std::max(sums.columns[c].max_predictor_change, totals.max_predictor_changes[c]);
  }
  wire::add_vector(totals.frames, sums.vectors());
}

}  // namespace glmfeed::trainer
