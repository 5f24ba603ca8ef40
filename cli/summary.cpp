#include "cli/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/units.hpp"

namespace glmfeed {
namespace {

std::string tensor_summary(const TensorType& type, const Manifest& manifest) {
  std::string text = counted(type.columns(), "column");
  if (type.row_shape.size() > 1)
    text += fmt::format(" (rows of {})", fmt::join(type.row_shape, " x "));
  text += fmt::format(", {}", name_of(type.dtype));
  if (type.layout == Layout::csr) {
    text += fmt::format(", sparse with {}", counted(manifest.sparse_values, "value"));
  }
  const auto& names = type.name == targets_name ? manifest.target_names : manifest.feature_names;
  if (names.empty()) return text;
  return text + ": " + some_of(std::ssize(names), 40, [&](int64_t i) { return names[i]; });
}

void add_recording_lines(const Manifest& manifest, const auto& line) {
  const auto milliseconds = [&](int64_t bins) { return seconds_of(bins * manifest.bin_ns) * 1e3; };
  const auto basis = [&](const Basis& used) {
    return fmt::format("{} over {:g} ms", used.name, milliseconds(used.lags));
  };
  const auto units = [](const std::vector<std::string>& ids) {
    return counted(std::ssize(ids), "unit") + ": " +
           some_of(std::ssize(ids), 20, [&](int64_t i) { return ids[i]; });
  };
  line("bins", fmt::format("{:g} ms wide, {} in {}", milliseconds(1),
                           format_duration(milliseconds(manifest.rows()) / 1e3),
                           counted(std::ssize(manifest.stretches), "interval")));
  line("sources", units(manifest.feature_names));
  line("targets", units(manifest.target_names));
  line("history", basis(manifest.basis));
  for (const Covariate& covariate : manifest.covariates) {
    line("covariate", printable(covariate.name, 80) +
                          (covariate.basis.lags > 0 ? ", " + basis(covariate.basis) : ""));
  }
  line("features", format_count(Design(manifest).features));
}

// A row for each of the first outputs, under a header.
std::string output_table(const Model& model, const std::vector<std::string>& header,
                         const std::function<std::vector<std::string>(int64_t)>& cells) {
  constexpr int64_t most_outputs = 40;
  const int64_t outputs = std::ssize(model.coef);
  const int64_t shown = outputs <= most_outputs ? outputs : 10;
  const auto line = [](const std::string& label, const std::vector<std::string>& row) {
    return fmt::format("{:<12}{:>15}\n", printable(label, 20), fmt::join(row, ""));
  };
  std::string text = line(model.spikes ? "unit" : "output", header);
  for (int64_t k = 0; k < shown; ++k) {
    text += line(model.outputs.empty() ? std::to_string(k) : model.outputs[k], cells(k));
  }
  return text + (shown < outputs ? fmt::format("... and {} more\n", outputs - shown) : "");
}

std::string ratio(double value) { return std::isnan(value) ? "-" : fmt::format("{:.4f}", value); }

}  // namespace

std::string bottleneck_summary(const Throughput& throughput, std::string_view consumer) {
  const Stage stage = throughput.bottleneck();
  const FeedStats& feed = throughput.feed;
  std::string text = fmt::format(
      "held back by the {} (time: producers {:.0f}%, link {:.0f}%, {} {:.0f}%)",
      stage == Stage::solver ? consumer : name_of(stage), 100 * throughput.share(Stage::producers),
      100 * throughput.share(Stage::link), consumer, 100 * throughput.share(Stage::solver));
  if (stage == Stage::producers && feed.prefetch < feed.workers) {
    text += fmt::format("\n--prefetch {} cannot keep {} workers busy; raise it", feed.prefetch,
                        feed.workers);
  }
  if (feed.retries > 0)
    text += fmt::format("\n{} had to be given again", counted(feed.retries, "lease"));
  return text;
}

std::string transfer_summary(const Throughput& throughput) {
  const auto producers =
      std::ranges::count_if(throughput.feed.producers,
                            [](const ProducerStats& producer) { return producer.batches > 0; });
  const FeedStats& feed = throughput.feed;
  const std::string_view transport = throughput.transport();
  std::string text = fmt::format("{} from {} {} in {}: {:.3g} Gb/s ({:.3g} GB/s)",
                                 format_size(feed.bytes), counted(producers, "producer"),
                                 transport == "threads" ? "in this process"
                                 : transport == "shm"   ? "over shared memory"
                                                        : "over " + std::string(transport),
                                 format_duration(throughput.seconds), 8 * throughput.gbyte_per_s(),
                                 throughput.gbyte_per_s());
  if (feed.socket_bytes >= (feed.bytes - feed.shared_bytes) * 99 / 100) return text;
  return text + fmt::format(", compressed to {}", format_size(feed.socket_bytes));
}

std::string data_summary(const Catalog& catalog) {
  const Manifest& manifest = catalog.manifest();
  std::string features = counted(Design(manifest).features, "feature");
  if (manifest.is_recording())
    features += " of " + counted(std::ssize(manifest.feature_names), "unit");
  return fmt::format("{}, {}, {} in {}",
                     counted(catalog.rows(), manifest.is_recording() ? "bin" : "row"), features,
                     format_size(manifest.bytes()), counted(catalog.batches(), "batch", "batches"));
}

std::string inspection(const Catalog& catalog) {
  const Manifest& manifest = catalog.manifest();
  std::string text;
  const auto line = [&](std::string_view key, const std::string& value) {
    text += fmt::format("{:<10}{}\n", key, value);
  };
  const auto files = [](const std::vector<FileEntry>& entries) {
    return some_of(std::ssize(entries), 5, [&](int64_t i) { return entries[i].path; });
  };
  line("format", manifest.format);
  line("files", files(manifest.files));
  if (!manifest.label_files.empty()) line("labels", files(manifest.label_files));
  line("rows", format_count(catalog.rows()));
  if (manifest.is_recording()) add_recording_lines(manifest, line);
  for (const TensorType& type : manifest.is_recording() ? Schema() : manifest.schema) {
    line(type.name == features_name  ? "features"
         : type.name == targets_name ? "target"
                                     : type.name,
         tensor_summary(type, manifest));
  }
  if (const int64_t rows = manifest.files[0].chunk_rows; rows > 0)
    line("chunks", "of " + counted(rows, "row"));
  line("size", format_size(manifest.bytes()) + " as tensors");
  line("batches", catalog.batches() < 2
                      ? format_count(catalog.batches())
                      : fmt::format("{}, the first of {}", format_count(catalog.batches()),
                                    counted(catalog.place(0).rows, "row")));
  return text;
}

std::string coefficient_table(const Model& model) {
  constexpr int64_t most_features = 30;
  constexpr int64_t most_outputs = 5;
  const int64_t features = std::ssize(model.coef[0]);
  const int64_t outputs = std::ssize(model.coef);
  const int64_t shown = features <= most_features ? features : 10;
  size_t width = std::string_view("(intercept)").size();
  for (int64_t j = 0; j < shown; ++j)
    width = std::max(width, printable(model.feature_label(j), 40).size());
  std::string text;
  const auto line = [&](const std::string& label, const std::function<std::string(int64_t)>& cell) {
    text += fmt::format("{:<{}}", printable(label, 40), width);
    for (int64_t k = 0; k < std::min(outputs, most_outputs); ++k)
      text += fmt::format("{:>15}", cell(k));
    text += "\n";
  };
  line("feature", [&](int64_t k) {
    if (outputs == 1) return std::string("coefficient");
    return model.outputs.empty() ? fmt::format("output {}", k) : printable(model.outputs[k], 11);
  });
  if (model.spec.intercept) {
    line("(intercept)", [&](int64_t k) { return fmt::format("{:.6g}", model.intercept[k]); });
  }
  for (int64_t j = 0; j < shown; ++j) {
    line(model.feature_label(j),
         [&](int64_t k) { return fmt::format("{:.6g}", model.coef[k][j]); });
  }
  if (shown < features || outputs > most_outputs) {
    text += fmt::format("... the model file has all {} of {}\n", counted(features, "feature"),
                        counted(outputs, "output"));
  }
  return text;
}

std::string unit_table(const Model& model) {
  const SpikeOptions spikes = model.spikes.value_or(SpikeOptions{});
  const auto cells = [&](int64_t k) -> std::vector<std::string> {
    int64_t sources = 0;
    for (int64_t n = 0; n < std::ssize(spikes.units); ++n) {
      const auto weights =
          std::span(model.coef[k]).subspan(n * spikes.basis.functions, spikes.basis.functions);
      sources += std::ranges::count(weights, 0.0) < std::ssize(weights) ? 1 : 0;
    }
    return {fmt::format("{:.3g}", model.scores[k].mean / seconds_of(spikes.bin_ns)),
            format_count(sources), ratio(model.scores[k].mcfadden), ratio(model.scores[k].cohen)};
  };
  return output_table(model, {"rate, Hz", "sources used", "R2, McFadden", "R2, Cohen"}, cells);
}

std::string score_table(const PredictResult& result, const Model& model) {
  if (result.scores.empty()) {
    return fmt::format("{} predicted; none has a target to score\n", counted(result.rows, "row"));
  }
  const auto cells = [&](int64_t k) -> std::vector<std::string> {
    const Scores& scores = result.scores[k];
    return {fmt::format("{:.6g}", scores.mean_deviance), ratio(scores.mcfadden),
            ratio(scores.cohen)};
  };
  return output_table(model, {"mean deviance", "R2, McFadden", "R2, Cohen"}, cells) +
         fmt::format("scored on {} of {}\n", format_count(result.rows_scored),
                     counted(result.rows, "row"));
}

std::string aliased_warning(const Model& model) {
  return "these features are constant or repeat others, and get coefficient 0: " +
         some_of(std::ssize(model.aliased), 10,
                 [&](int64_t i) { return model.feature_label(model.aliased[i]); });
}

std::string fit_summary(const FitResult& result) {
  const Model& model = result.model;
  return fmt::format("{} after {}: objective {:.12g} on {}\nreceived {}\n{}",
                     model.converged ? "converged" : "not converged",
                     counted(std::ssize(model.history), "pass", "passes"), model.objective,
                     counted(model.rows, "row"), transfer_summary(result.throughput),
                     bottleneck_summary(result.throughput, "solver"));
}

}  // namespace glmfeed
