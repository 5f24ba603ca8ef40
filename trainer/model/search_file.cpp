// Reads and writes a search: in a file of its own, and within a model's.
#include "base/whole_file.hpp"
#include "trainer/model/json_file.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {
namespace {

Json trial_to_json(const Trial& trial) {
  Json object{{"number", trial.number}, {"alpha", trial.alpha}, {"l1_ratio", trial.l1_ratio}};
  for (const Parameter& parameter : trial.parameters) {
    std::visit([&](const auto& value) { object[parameter.name] = value; }, parameter.value);
  }
  const FoldSpread spread(trial.fold_scores);
  object.update({{"status", name_of(trial.status)},
                 {"reason", trial.reason.empty() ? Json() : Json(trial.reason)},
                 {"score", spread.mean},
                 {"std_error", spread.std_error},
                 {"fold_scores", trial.fold_scores},
                 {"seconds", trial.seconds},
                 {"passes", trial.progress.size()},
                 {"progress", Json::array()},
                 {"nonzero", trial.nonzero},
                 {"coefficients", trial.coefficients}});
  for (const Trial::Step& step : trial.progress) {
    object["progress"].push_back({{"objective", step.objective}, {"seconds", step.seconds}});
  }
  if (!trial.output_scores.empty()) object["output_scores"] = trial.output_scores;
  return object;
}

Trial read_trial(const Json& object, const Json& names) {
  Trial trial{.number = object.at("number"),
              .alpha = read_or<double>(object, "alpha", NAN),
              .l1_ratio = object.at("l1_ratio"),
              .status = read_name<TrialStatus>(object, "status"),
              .reason = read_or<std::string>(object, "reason"),
              .fold_scores = read_numbers(object.at("fold_scores")),
              .seconds = read_or(object, "seconds", 0.0),
              .nonzero = read_or<int64_t>(object, "nonzero"),
              .coefficients = read_or<decltype(Trial::coefficients)>(object, "coefficients")};
  for (const Json& name : names) {
    Parameter& parameter = trial.parameters.emplace_back(Parameter{name});
    const Json& value = object.at(parameter.name);
    value.is_string() ? parameter.value = value.get<std::string>()
                      : parameter.value = value.get<double>();
  }
  for (const Json& scores : read_or<Json>(object, "output_scores")) {
    trial.output_scores.push_back(read_numbers(scores));
  }
  for (const Json& step : read_or<Json>(object, "progress")) {
    trial.progress.push_back({read_or<double>(step, "objective", NAN), step.at("seconds")});
  }
  return trial;
}

}  // namespace

void add_search(const Search& search, Json& fields) {
  Json names = Json::array();
  for (size_t i = 0; !search.trials.empty() && i < search.trials[0].parameters.size(); ++i) {
    names.push_back(search.trials[0].parameters[i].name);
  }
  fields["search"] = {{"metric", name_of(search.metric)},
                      {"scored_shape", search.scored_shape ? Json(*search.scored_shape) : Json()},
                      {"folds", search.folds},
                      {"fold_by", search.fold_by},
                      {"pick", name_of(search.pick)},
                      {"chosen", search.chosen ? Json(*search.chosen) : Json()},
                      {"size", search.size},
                      {"passes", search.passes},
                      {"parameters", names},
                      {"data", search.data},
                      {"data_digest", search.data_digest},
                      {"flags", search.flags},
                      {"shard", search.shard.index},
                      {"shards", search.shard.count}};
  Json& trials = fields["trials"] = Json::array();
  for (const Trial& trial : search.trials) trials.push_back(trial_to_json(trial));
}

Search read_search(const Json& fields) {
  const Json& object = fields.at("search");
  Search search{.metric = read_name<Metric>(object, "metric"),
                .folds = object.at("folds"),
                .fold_by = object.at("fold_by"),
                .pick = read_name<Pick>(object, "pick"),
                .size = object.at("size"),
                .passes = object.at("passes"),
                .data = object.at("data"),
                .data_digest = object.at("data_digest"),
                .flags = object.at("flags"),
                .shard = {object.at("shard"), object.at("shards")}};
  if (!object.at("scored_shape").is_null()) search.scored_shape = object["scored_shape"];
  if (!object.at("chosen").is_null()) search.chosen = object["chosen"];
  require_of_file(search.shard.index >= 0 && search.shard.index < search.shard.count &&
                      search.shard.count <= max_trials && search.size <= max_trials &&
                      search.folds > 1 && search.folds <= max_folds && search.passes >= 0 &&
                      search.passes <= max_count,
                  "its shard, size, folds or passes are out of range");
  int64_t last = -1;
  for (const Json& item : fields.at("trials")) {
    const Trial& trial = search.trials.emplace_back(read_trial(item, object.at("parameters")));
    require_of_file(std::exchange(last, trial.number) < trial.number && trial.number < search.size,
                    "its trials are out of order");
    require_of_file(trial.status != TrialStatus::done ||
                        (std::ssize(trial.fold_scores) == search.folds && trial.alpha >= 0),
                    "a trial lacks its alpha or the score of a fold");
  }
  require_of_file(!search.chosen || search.find(*search.chosen) != nullptr,
                  "its chosen trial is missing");
  return search;
}

std::string to_json(const Search& search) {
  Json fields{{"kind", "search"}, {"format_version", search_format_version}};
  add_search(search, fields);
  return to_lines(fields);
}

Search load_search(const std::string& path) {
  return read_json(read_whole_file(path), path, "search", [](const Json& fields) {
    require_of_file(read_or<std::string>(fields, "kind") == "search",
                    fields.contains("coef") ? "it is a model" : "tune did not write it");
    const auto version = fields.at("format_version").get<int>();
    if (version > search_format_version) {
      throw input_error("its format, {}, needs a newer glmfeed", version);
    }
    Search search = read_search(fields);
    search.format_version = version;
    return search;
  });
}

}  // namespace glmfeed::trainer
