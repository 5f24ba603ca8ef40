// Reads and writes a search: in a file of its own, and within a model's.
#include "base/whole_file.hpp"
#include "trainer/model/json_file.hpp"
#include "trainer/query/folds.hpp"

namespace glmfeed::trainer {
namespace {

// `names` are those of the search's parameters.
void list_trial(JsonFields field, Trial& trial, const std::vector<std::string>& names) {
  field("number", trial.number);
  field.figure("alpha", trial.alpha);
  field("l1_ratio", trial.l1_ratio);
  for (size_t i = 0; field.is_reading && i < names.size(); ++i) {
    trial.parameters.push_back({names[i], 0.0});
    if (field.object.at(names[i]).is_string()) trial.parameters[i].value = std::string();
  }
  for (Parameter& parameter : trial.parameters) {
    std::visit([&](auto& value) { field(parameter.name, value); }, parameter.value);
  }
  field("status", trial.status);
  field.nullable("reason", trial.reason);
  field.derived("score", trial.score());
  field.derived("std_error", FoldSpread(trial.fold_scores).std_error);
  field.allow_nan({"fold_scores", "output_scores"});
  field("fold_scores", trial.fold_scores);
  field.optional("seconds", trial.seconds);
  field.derived("passes", trial.progress.size());
  field.optional("progress", trial.progress, [](JsonFields own, Trial::Step& step) {
    own.figure("objective", step.objective);
    own("seconds", step.seconds);
  });
  field.optional("nonzero", trial.nonzero);
  field.optional("coefficients", trial.coefficients);
  field.omittable("output_scores", trial.output_scores);
}

void list_search_file(JsonFields field, Search& search) {
  std::string kind = field.is_reading ? "" : "search";
  field.optional("kind", kind);
  field.require(kind == "search",
                field.object.contains("coef") ? "it is a model" : "tune did not write it");
  if (!field.is_reading) search.format_version = search_format_version;
  field.format_version(search.format_version, search_format_version);
  list_search(field, search);
}

}  // namespace

void list_search(JsonFields field, Search& search) {
  std::vector<std::string> names;
  for (size_t i = 0; !search.trials.empty() && i < search.trials[0].parameters.size(); ++i) {
    names.push_back(search.trials[0].parameters[i].name);
  }
  field("search", search.shard, [&](JsonFields own, SearchShard& shard) {
    own("metric", search.metric);
    own("scored_shape", search.scored_shape);
    own("folds", search.folds);
    own("fold_by", search.fold_by);
    own("pick", search.pick);
    own("chosen", search.chosen);
    own("size", search.size);
    own("passes", search.passes);
    own("parameters", names);
    own("data", search.data);
    own("data_digest", search.data_digest);
    own("flags", search.flags);
    own("shard", shard.index);
    own("shards", shard.count);
  });
  field.require(search.shard.index >= 0 && search.shard.index < search.shard.count &&
                    search.shard.count <= max_trials && search.size <= max_trials &&
                    search.folds > 1 && search.folds <= max_folds && search.passes >= 0 &&
                    search.passes <= max_count,
                "its shard, size, folds or passes are out of range");
  int64_t last = -1;
  field("trials", search.trials, [&](JsonFields own, Trial& trial) {
    list_trial(own, trial, names);
    own.require(std::exchange(last, trial.number) < trial.number && trial.number < search.size,
                "its trials are out of order");
    own.require(trial.status != TrialStatus::done ||
                    (std::ssize(trial.fold_scores) == search.folds && trial.alpha >= 0),
                "a trial lacks its alpha or the score of a fold");
  });
  field.require(!search.chosen || search.find(*search.chosen) != nullptr,
                "its chosen trial is missing");
}

std::string to_json(const Search& search) { return write_json(search, list_search_file); }

Search load_search(const std::string& path) {
  return read_json(read_whole_file(path), path, "search", Search(), list_search_file);
}

}  // namespace glmfeed::trainer
