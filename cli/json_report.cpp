#include "cli/json_report.hpp"

#include <nlohmann/json.hpp>

namespace glmfeed {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& report) {
  return report.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json names(const std::vector<std::string>& list) { return list.empty() ? Json() : Json(list); }

std::string with_throughput(Json report, const Throughput& throughput) {
  const FeedStats& feed = throughput.feed;
  report["bytes"] = feed.bytes;
  report["batches"] = feed.batches;
  report["seconds"] = throughput.seconds;
  report["gbit_per_s"] = 8 * throughput.gbyte_per_s();
  report["gbyte_per_s"] = throughput.gbyte_per_s();
  report["bottleneck"] = name_of(throughput.bottleneck());
  for (const Stage stage : {Stage::producers, Stage::link, Stage::solver}) {
    report["time_share"][std::string(name_of(stage))] = throughput.share(stage);
  }
  report["prefetch"] = feed.prefetch;
  report["retries"] = feed.retries;
  report["duplicates"] = feed.duplicates;
  report["malformed"] = feed.malformed;
  for (const ProducerStats& producer : feed.producers) {
    report["producers"].push_back(
        {{"name", producer.name}, {"batches", producer.batches}, {"bytes", producer.bytes}});
  }
  return dump(report);
}

}  // namespace

std::string json_report(const FitResult& result, const std::string& device) {
  const Model& model = result.model;
  return with_throughput({{"converged", model.converged},
                          {"stop_reason", model.stop_reason},
                          {"objective", model.objective},
                          {"passes", model.history.size()},
                          {"solver", model.solver},
                          {"device", device},
                          {"rows", model.rows},
                          {"rows_dropped", model.rows_dropped}},
                         result.throughput);
}

std::string json_report(const ProfileResult& result, const Catalog& catalog) {
  return with_throughput(
      {{"rows", result.rows},
       {"rows_per_pass", catalog.rows()},
       {"passes", result.passes},
       {"rows_per_s", static_cast<double>(result.rows) / result.throughput.seconds}},
      result.throughput);
}

std::string json_report(const PredictResult& result, const Model& model) {
  Json report{{"rows", result.rows},
              {"rows_scored", result.rows_scored},
              {"outputs", names(model.outputs)},
              {"mean_deviance", nullptr},
              {"pseudo_r2", nullptr}};
  for (const Scores& scores : result.scores) {
    report["mean_deviance"].push_back(scores.mean_deviance);
    report["pseudo_r2"]["mcfadden"].push_back(scores.mcfadden);
    report["pseudo_r2"]["cohen"].push_back(scores.cohen);
  }
  return dump(report);
}

std::string json_report(const Catalog& catalog) {
  const Manifest& manifest = catalog.manifest();
  const Design design(manifest);
  Json report{{"format", manifest.format},
              {"rows", catalog.rows()},
              {"columns", design.features},
              {"batches", catalog.batches()},
              {"bytes", manifest.bytes()},
              {"features", names(design.names)},
              {"outputs", names(manifest.target_names)}};
  for (const TensorType& type : manifest.schema) {
    report["tensors"][type.name] = {{"dtype", name_of(type.dtype)},
                                    {"layout", name_of(type.layout)},
                                    {"row_shape", type.row_shape}};
  }
  for (const FileEntry& file : manifest.files) {
    report["files"].push_back({{"path", file.path}, {"rows", file.rows}});
  }
  return dump(report);
}

}  // namespace glmfeed
