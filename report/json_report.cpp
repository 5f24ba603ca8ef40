#include "report/json_report.hpp"

#include "report/profile_summary.hpp"
#include "trainer/model/json_file.hpp"

namespace glmfeed::report {
namespace {

std::string dump(const trainer::Json& report) {
  return report.dump(-1, ' ', false, trainer::Json::error_handler_t::replace) + "\n";
}

trainer::Json null_if_empty(const auto& list) {
  return list.empty() ? trainer::Json() : trainer::Json(list);
}

trainer::Json with_throughput(trainer::Json report, const trainer::Throughput& throughput) {
  const trainer::FeedStats& feed = throughput.feed;
  report["bytes"] = feed.bytes;
  report["batches"] = feed.batches;
  report["seconds"] = throughput.seconds;
  report["gbit_per_s"] = 8 * throughput.gbyte_per_s();
  report["gbyte_per_s"] = throughput.gbyte_per_s();
  report["bottleneck"] = name_of(throughput.bottleneck());
  for (const trainer::Stage stage :
       {trainer::Stage::producers, trainer::Stage::link, trainer::Stage::solver}) {
    report["time_share"][std::string(name_of(stage))] = throughput.share(stage);
  }
  if (const double batching = throughput.share(trainer::Stage::batching); batching > 0)
    report["time_share"]["batching"] = batching;
  report["transport"] = throughput.transport();
  report["shared_bytes"] = feed.shared_bytes;
  report["socket_bytes"] = feed.socket_bytes;
  report["sealed_bytes"] = feed.sealed_bytes;
  report["absent_chunks"] = feed.absent_chunks;
  report["decoded_chunks"] = feed.decoded_chunks;
  report["prefetch"] = feed.prefetch;
  report["retries"] = feed.retries;
  report["duplicates"] = feed.duplicates;
  report["malformed"] = feed.malformed;
  for (const trainer::ProducerStats& producer : feed.producers) {
    report["producers"].push_back({{"name", producer.name},
                                   {"batches", producer.batches},
                                   {"bytes", producer.bytes},
                                   {"seconds_per_batch", producer.seconds_per_batch()},
                                   {"gbit_per_s", 8 * throughput.gbyte_per_s(producer.bytes)}});
  }
  return report;
}

trainer::Json with_profile(trainer::Json report, const trainer::ProfileResult& result) {
  report["rows"] = result.rows;
  report["passes"] = result.passes;
  report["rows_per_s"] = static_cast<double>(result.rows) / result.throughput.seconds;
  report["starved_share"] = result.starved;
  for (size_t i = 0; i < trainer::wait_quantiles.size(); ++i) {
    report["wait_seconds"][std::string(trainer::wait_quantiles.at(i).first)] = result.waits.at(i);
  }
  report = with_throughput(std::move(report), result.throughput);
  report["bottleneck"] = name_of(result.bottleneck());
  return report;
}

trainer::Json about_feed(std::string_view kind, const trainer::Feed& feed, Seconds step_time) {
  return {{"kind", kind},
          {"data", feed.dataset().paths},
          {"rows_per_pass", feed.catalog()->manifest().given_rows()},
          {"step_seconds", step_time}};
}

}  // namespace

std::string json_report(const trainer::Search& search, const trainer::Throughput& throughput) {
  trainer::Json report = with_throughput({{"passes", search.passes}}, throughput);
  trainer::add_search(search, report);
  return dump(report);
}

std::string json_report(const trainer::FitResult& result, const std::string& device) {
  const trainer::Model& model = result.model;
  trainer::Json report = with_throughput({{"converged", model.converged},
                                          {"stop_reason", model.stop_reason},
                                          {"objective", model.objective},
                                          {"passes", model.passes()},
                                          {"solver", model.solver},
                                          {"device", device},
                                          {"rows", model.rows},
                                          {"rows_dropped", model.rows_dropped},
                                          {"rows_separated", model.rows_separated},
                                          {"rows_singleton", model.rows_singleton}},
                                         result.throughput);
  const trainer::SumStats& sums = result.throughput.feed.sums;
  report["compute"] = sums.answers > 0 ? "producer" : "trainer";
  if (sums.answers > 0) {
    report.update({{"sum_bytes", sums.bytes},
                   {"row_bytes", sums.row_bytes},
                   {"bytes_saved", sums.saved_bytes},
                   {"weight_bytes", sums.coefficient_bytes},
                   {"cache_hits", sums.cache_hits}});
  }
  if (model.search) {
    report.update({{"alpha", model.spec.alpha}, {"l1_ratio", model.spec.l1_ratio}});
    trainer::add_search(*model.search, report);
  }
  if (const std::optional<trainer::SgdTrace>& sgd_trace = model.sgd_trace) {
    report["iterations"] = sgd_trace->iterations;
    report["best_pass"] =
        sgd_trace->best_pass ? trainer::Json(*sgd_trace->best_pass) : trainer::Json();
    report["target"] = nullptr;
    if (const std::optional<trainer::TracePoint>& point = sgd_trace->target) {
      report["target"] = {
          {"pass", point->pass}, {"iteration", point->iteration}, {"seconds", point->seconds}};
    }
  }
  return dump(report);
}

std::string json_report(const trainer::ProfileResult& result, const trainer::Feed& feed) {
  return dump(with_profile(about_feed("profile", feed, result.step_time), result));
}

std::string json_report(const trainer::SweepResult& result, const trainer::Feed& feed,
                        const Speller& spell) {
  trainer::Json points;
  for (const trainer::SweepPoint& point : result.points) {
    trainer::Json& entry =
        points.emplace_back(with_profile({{"producer_count", point.producers},
                                          {"batch_rows", point.batch_rows},
                                          {"batch_bytes", point.batch_bytes},
                                          {"memory_bytes", point.memory_bytes()}},
                                         point.result));
    // Producers beyond the point's count had no work.
    trainer::Json& producers = entry["producers"];
    const auto is_idle = [](const trainer::Json& producer) { return producer["batches"] == 0; };
    producers.erase(std::remove_if(producers.begin(), producers.end(), is_idle), producers.end());
  }
  const trainer::SweepPoint& best = result.points[result.recommended];
  trainer::Json report = about_feed("sweep", feed, best.result.step_time);
  trainer::Json& recommended =
      report["recommended"] = {{"flags", spell(fields_of(best))}, {"point", result.recommended}};
  recommended.update(points[result.recommended]);
  for (const char* key : {"rows", "bytes", "seconds", "gbit_per_s", "gbyte_per_s"}) {
    report[key] = points[result.recommended][key];
  }
  report["points"] = std::move(points);
  return dump(report);
}

std::string json_report(const trainer::PredictResult& result, const trainer::Model& model) {
  trainer::Json report{{"rows", result.rows},
                       {"rows_scored", result.rows_scored},
                       {"rows_empty", result.rows_empty},
                       {"outputs", null_if_empty(model.outputs)},
                       {"mean_deviance", nullptr},
                       {"pseudo_r2", nullptr},
                       {"accuracy", null_if_empty(result.accuracies)}};
  for (const trainer::Scores& scores : result.scores) {
    report["mean_deviance"].push_back(scores.mean_deviance);
    report["pseudo_r2"]["mcfadden"].push_back(scores.mcfadden);
    report["pseudo_r2"]["cohen"].push_back(scores.cohen);
  }
  std::vector<trainer::Diagnostics> diagnostics = result.diagnostics;
  if (!diagnostics.empty())
    trainer::JsonFields{report, /*is_reading=*/false}("diagnostics", diagnostics,
                                                      trainer::list_diagnostics);
  return dump(report);
}

std::string json_report(const data::Catalog& catalog, const Speller& spell) {
  const data::Manifest& manifest = catalog.manifest();
  const design::Design design(manifest);
  trainer::Json report{{"format", manifest.format},
                       {"rows", catalog.rows()},
                       {"columns", design.reported_features},
                       {"batches", catalog.batches()},
                       {"bytes", manifest.bytes()},
                       {"features", null_if_empty(design.names())},
                       {"outputs", null_if_empty(manifest.target_names)}};
  for (const data::TensorType& type : manifest.schema) {
    report["tensors"][type.name] = {{"dtype", name_of(type.dtype)},
                                    {"layout", name_of(type.layout)},
                                    {"row_shape", type.row_shape}};
  }
  for (const design::Term& term :
       manifest.formula ? design.terms() : std::span<const design::Term>())
    report["terms"].push_back({{"name", term.name}, {"first", term.first}, {"size", term.size}});
  report["notes"] = trainer::Json::array();
  for (const std::string& note : manifest.notes) report["notes"].push_back(spell(note));
  report["levels"] = trainer::Json::object();
  for (const data::Input& input : manifest.inputs) {
    if (input.is_coded()) report["levels"][input.name] = input.levels;
  }
  for (const data::FileEntry& file : manifest.files) {
    report["files"].push_back({{"path", file.path}, {"rows", file.rows}});
  }
  return dump(report);
}

}  // namespace glmfeed::report
