#include "cli/json_report.hpp"

#include "trainer/glm/json_file.hpp"

#include "cli/profile_summary.hpp"

namespace glmfeed {
namespace {

std::string dump(const Json& report) {
  return report.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json names(const std::vector<std::string>& list) { return list.empty() ? Json() : Json(list); }

Json with_throughput(Json report, const Throughput& throughput) {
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
  report["transport"] = throughput.transport();
  report["shared_bytes"] = feed.shared_bytes;
  report["socket_bytes"] = feed.socket_bytes;
  report["absent_chunks"] = feed.absent_chunks;
  report["decoded_chunks"] = feed.decoded_chunks;
  report["prefetch"] = feed.prefetch;
  report["retries"] = feed.retries;
  report["duplicates"] = feed.duplicates;
  report["malformed"] = feed.malformed;
  for (const ProducerStats& producer : feed.producers) {
    report["producers"].push_back({{"name", producer.name},
                                   {"batches", producer.batches},
                                   {"bytes", producer.bytes},
                                   {"seconds_per_batch", producer.seconds_per_batch()},
                                   {"gbit_per_s", 8 * throughput.gbyte_per_s(producer.bytes)}});
  }
  return report;
}

Json with_profile(Json report, const ProfileResult& result) {
  report["rows"] = result.rows;
  report["passes"] = result.passes;
  report["rows_per_s"] = static_cast<double>(result.rows) / result.throughput.seconds;
  report["starved_share"] = result.starved;
  for (size_t i = 0; i < wait_quantiles.size(); ++i) {
    report["wait_seconds"][std::string(wait_quantiles.at(i).first)] = result.waits.at(i);
  }
  return with_throughput(std::move(report), result.throughput);
}

Json about_feed(std::string_view kind, const Feed& feed, Seconds step_time) {
  return {{"kind", kind},
          {"data", feed.dataset().paths},
          {"rows_per_pass", feed.catalog()->rows()},
          {"step_seconds", step_time}};
}

}  // namespace

std::string json_report(const Search& search, const Throughput& throughput) {
  Json report = with_throughput({{"passes", search.passes}}, throughput);
  add_search(search, report);
  return dump(report);
}

std::string json_report(const FitResult& result, const std::string& device) {
  const Model& model = result.model;
  Json report = with_throughput({{"converged", model.converged},
                                 {"stop_reason", model.stop_reason},
                                 {"objective", model.objective},
                                 {"passes", model.passes()},
                                 {"solver", model.solver},
                                 {"device", device},
                                 {"rows", model.rows},
                                 {"rows_dropped", model.rows_dropped}},
                                result.throughput);
  const SumStats& sums = result.throughput.feed.sums;
  report["compute"] = sums.answers > 0 ? "producer" : "trainer";
  if (sums.answers > 0) {
    report.update({{"sum_bytes", sums.bytes},
                   {"row_bytes", sums.row_bytes},
                   {"bytes_saved", sums.saved_bytes},
                   {"weight_bytes", sums.weight_bytes},
                   {"cache_hits", sums.cache_hits}});
  }
  if (model.search) {
    report.update({{"alpha", model.spec.alpha}, {"l1_ratio", model.spec.l1_ratio}});
    add_search(*model.search, report);
  }
  if (const std::optional<Course>& course = model.course) {
    report["iterations"] = course->iterations;
    report["best_pass"] = course->best_pass ? Json(*course->best_pass) : Json();
    report["target"] = nullptr;
    if (const std::optional<TracePoint>& point = course->target) {
      report["target"] = {
          {"pass", point->pass}, {"iteration", point->iteration}, {"seconds", point->seconds}};
    }
  }
  return dump(report);
}

std::string json_report(const ProfileResult& result, const Feed& feed) {
  return dump(with_profile(about_feed("profile", feed, result.step_time), result));
}

std::string json_report(const SweepResult& result, const Feed& feed) {
  Json points;
  for (const SweepPoint& point : result.points) {
    Json& entry = points.emplace_back(with_profile({{"producer_count", point.producers},
                                                    {"batch_rows", point.batch_rows},
                                                    {"batch_bytes", point.batch_bytes},
                                                    {"memory_bytes", point.memory_bytes()}},
                                                   point.result));
    // Those beyond the point's count only stood by.
    Json& producers = entry["producers"];
    const auto is_idle = [](const Json& producer) { return producer["batches"] == 0; };
    producers.erase(std::remove_if(producers.begin(), producers.end(), is_idle), producers.end());
  }
  const SweepPoint& best = result.points[result.recommended];
  Json report = about_feed("sweep", feed, best.result.step_time);
  Json& recommended =
      report["recommended"] = {{"flags", flags_of(best)}, {"point", result.recommended}};
  recommended.update(points[result.recommended]);
  for (const char* key : {"rows", "bytes", "seconds", "gbit_per_s", "gbyte_per_s"}) {
    report[key] = points[result.recommended][key];
  }
  report["points"] = std::move(points);
  return dump(report);
}

std::string json_report(const PredictResult& result, const Model& model) {
  Json report{{"rows", result.rows},
              {"rows_scored", result.rows_scored},
              {"rows_empty", result.rows_empty},
              {"outputs", names(model.outputs)},
              {"mean_deviance", nullptr},
              {"pseudo_r2", nullptr},
              {"accuracy", result.accuracies.empty() ? Json() : Json(result.accuracies)}};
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
  report["notes"] = manifest.notes;
  report["levels"] = Json::object();
  for (const Input& input : manifest.inputs) {
    if (input.is_coded()) report["levels"][input.name] = input.levels;
  }
  for (const FileEntry& file : manifest.files) {
    report["files"].push_back({{"path", file.path}, {"rows", file.rows}});
  }
  return dump(report);
}

}  // namespace glmfeed
