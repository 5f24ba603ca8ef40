#include "trainer/query/query_codec.hpp"

#include <nlohmann/json.hpp>

#include "trainer/query/folds.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

using Map = nlohmann::json;

template <class Enum>
Enum named_in(const Map& map, const char* key) {
  const auto value = from_name<Enum>(map.at(key).get<std::string>());
  if (!value) throw run_error("a query's \"{}\" is unknown here", key);
  return *value;
}

Map pair_of(Coding coding) { return Map::array({coding.low, coding.high}); }
Coding coding_in(const Map& pair) { return {pair.at(0), pair.at(1)}; }

void read_vector(std::span<const Bytes> frames, const std::vector<std::span<double>>& parts) {
  int64_t length = 0;
  for (const std::span<double> part : parts) {
    std::ranges::fill(part, 0.0);
    length += std::ssize(part);
  }
  wire::check_vector(frames, length);
  wire::add_vector(frames, parts);
}

void read_columns(const Map& map, Query& query) {
  for (const Map& column : map.at("columns")) {
    query.columns.push_back(
        {named_in<SumsWanted>(column, "terms"), column.at("target"), coding_in(column.at("coding")),
         std::vector<double>(query.features() + 1), named_in<Measure>(column, "measure"),
         column.at("shape").get<double>(), column.at("pair")});
    query.folds.choices.push_back({column.value("fold", -1), column.value("alone", false)});
  }
  for (const Map& group : map.at("groups")) {
    query.softmax_groups.push_back({group.at("first"), group.at("classes"), group.at("pairs"),
                                    named_in<Measure>(group, "measure")});
  }
}

std::shared_ptr<const Folds> read_folds(const Map& map, const data::Manifest& manifest) {
  const auto folds = std::make_shared<Folds>(Folds{named_in<FoldKind>(map, "kind"), map.at("count"),
                                                   map.at("seed"), map.at("grain"),
                                                   map.at("groups"), map.at("group_folds")});
  const auto is_fold = [&](int32_t fold) { return fold >= 0 && fold < folds->count; };
  if (folds->count < 1 || folds->count > max_folds || folds->grain < 1 ||
      folds->grain > max_count || folds->groups.size() != folds->group_folds.size() ||
      !std::ranges::all_of(folds->group_folds, is_fold) ||
      (folds->kind == FoldKind::group &&
       data::find_tensor(manifest.schema, data::groups_name) < 0)) {
    throw run_error("a query's folds do not fit the data");
  }
  return folds;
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
  Map map{{"family", name_of(query.likelihood.family)},
          {"link", name_of(query.likelihood.link)},
          {"shape", query.likelihood.shape},
          {"device", instructions.device},
          {"classes", instructions.classes},
          {"codings", Map::array()},
          {"groups", Map::array()}};
  for (const Coding coding : instructions.codings) map["codings"].push_back(pair_of(coding));
  for (const QueryColumn& column : query.columns) {
    map["columns"].push_back({{"terms", name_of(column.wanted)},
                              {"target", column.target},
                              {"coding", pair_of(column.coding)},
                              {"measure", name_of(column.measure)},
                              {"shape", query.rule(column).likelihood.shape},
                              {"pair", column.is_pair}});
    const FoldChoice choice = query.folds.choice(map["columns"].size() - 1);
    if (choice.is_all()) continue;
    map["columns"].back().update({{"fold", choice.fold}, {"alone", choice.is_alone}});
  }
  if (const auto& folds = query.folds.assignment) {
    map["folds"] = {{"kind", name_of(folds->kind)}, {"count", folds->count},
                    {"seed", folds->seed},          {"grain", folds->grain},
                    {"groups", folds->groups},      {"group_folds", folds->group_folds}};
  }
  for (const SoftmaxGroup& group : query.softmax_groups) {
    map["groups"].push_back({{"first", group.first},
                             {"classes", group.classes},
                             {"pairs", group.has_pairs},
                             {"measure", name_of(group.measure)}});
  }
  if (const auto& sparsity = query.minibatch.sparsity) {
    map["sparsity"] = {{"entries", sparsity->entries},
                       {"random", sparsity->is_random},
                       {"memory", sparsity->has_memory},
                       {"difference", query.minibatch.is_difference}};
  }
  return Bytes::adopt(Map::to_msgpack(map));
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
  Query query{{}, Rows::all, std::vector<double>(design.features), {}, design};
  Instructions instructions;
  try {
    const Map map = Map::from_msgpack(frames.empty() ? "" : frames[0].text());
    query.likelihood = {named_in<Family>(map, "family"), named_in<Link>(map, "link"),
                        map.at("shape")};
    instructions = {map.at("device"), {}, map.at("classes")};
    for (const Map& pair : map.at("codings")) instructions.codings.push_back(coding_in(pair));
    read_columns(map, query);
    if (map.contains("folds")) query.folds.assignment = read_folds(map["folds"], manifest);
    if (const auto found = map.find("sparsity"); found != map.end()) {
      query.minibatch.sparsity =
          Sparsity{found->at("entries"), found->at("random"), found->at("memory")};
      query.minibatch.is_difference = found->at("difference");
    }
  } catch (const Map::exception& error) {
    throw run_error("a query cannot be read: {}", error.what());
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
