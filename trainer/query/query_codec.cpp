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
    if (!field.is_loading() && choice.is_all()) return;
    field.optional("fold", choice.fold);
    field.optional("alone", choice.is_alone);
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
    // Producers of earlier releases would refuse a nil.
    if (field.is_loading() || folds) field.optional("folds", folds);
    if (field.is_loading() || sparsity) field.optional("sparsity", sparsity);
  }

  Likelihood likelihood;
  std::string device;
  std::vector<double> classes;
  std::vector<CodingPair> codings;
  std::vector<ColumnDescription> columns;
  std::vector<SoftmaxGroup> groups;
  std::optional<Folds> folds;
  std::optional<SparsityDescription> sparsity;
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
  if (folds.count < 1 || folds.count > max_folds || folds.grain < 1 || folds.grain > max_count ||
      folds.groups.size() != folds.group_folds.size() ||
      !std::ranges::all_of(folds.group_folds, is_fold) ||
      (folds.kind == FoldKind::group &&
       data::find_tensor(manifest.schema, data::groups_name) < 0)) {
    throw run_error("a query's folds do not fit the data");
  }
  return std::make_shared<Folds>(folds);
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
    const int64_t count = group.classes;
    return group.first >= 0 && count > 0 && count <= columns &&
           count + (group.has_pairs ? count * (count - 1) / 2 : 0) <= columns - group.first;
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
    const QueryColumn& own = query.columns[c];
    description.columns.push_back(
        {{own.wanted, own.target, own.coding, {}, own.measure, {}, own.is_pair},
         query.rule(own).likelihood.shape,
         query.folds.choice(c)});
  }
  description.groups = query.softmax_groups;
  if (query.folds.assignment) description.folds = *query.folds.assignment;
  if (const auto& sparsity = query.minibatch.sparsity)
    description.sparsity = {*sparsity, query.minibatch.is_difference};
  return Bytes::copy_of(Fields::save([&](Fields& field) { field.include(description); }));
}

std::vector<Bytes> vectors_of(const Query& query) {
  wire::VectorWriter writer;
  writer.add(query.centre);
  if (query.minibatch.sparsity) writer.add(*query.minibatch.units);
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
  Query query{description.likelihood, Rows::all, std::vector<double>(design.features), {}, design};
  query.softmax_groups = description.groups;
  Instructions instructions{description.device, {}, description.classes};
  for (const auto& [low, high] : description.codings) instructions.codings.push_back({low, high});
  for (auto& [column, shape, choice] : description.columns) {
    column.coefficients.resize(design.features + 1);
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
      std::make_shared<std::vector<double>>(query.minibatch.sparsity ? design.features + 1 : 0);
  read_vector(frames.subspan(1), {query.centre, *units});
  query.minibatch.units = units;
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
    totals.losses.push_back(column.loss);
    totals.reaches.push_back(column.max_predictor_change);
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
    sums.columns[c].max_predictor_change =
        std::max(sums.columns[c].max_predictor_change, totals.reaches[c]);
  }
  wire::add_vector(totals.frames, sums.vectors());
}

}  // namespace glmfeed::trainer
