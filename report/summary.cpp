#include "report/summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/units.hpp"

namespace glmfeed::report {
namespace {

std::string tensor_summary(const data::TensorType& type, const data::Manifest& manifest) {
  std::string text = counted(type.columns(), "column");
  if (type.row_shape.size() > 1)
    text += fmt::format(" (rows of {})", fmt::join(type.row_shape, " x "));
  text += fmt::format(", {}", name_of(type.dtype));
  if (type.layout == data::Layout::csr) {
    text += fmt::format(", sparse with {}", counted(manifest.sparse_values, "value"));
  }
  const auto& names =
      type.name == data::targets_name ? manifest.target_names : manifest.feature_names;
  if (names.empty()) return text;
  return text + ": " + some_of(std::ssize(names), 40, [&](int64_t i) { return names[i]; });
}

void add_term_lines(const design::Design& design, const auto& line) {
  line("features", format_count(design.reported_features));
  for (const design::Term& term : design.row_terms()) {
    line(term.is_absorbed ? "absorbed" : "term",
         fmt::format("{}, {}", printable(term.name, 200),
                     counted(term.size, term.is_absorbed ? "level" : "feature")));
  }
}

void add_recording_lines(const data::Manifest& manifest, const auto& line) {
  const auto milliseconds = [&](int64_t bins) {
    return data::seconds_of(bins * manifest.bin_ns) * 1e3;
  };
  const auto basis = [&](const data::Basis& used) {
    return fmt::format("{} over {:g} ms", used.name, milliseconds(used.lags));
  };
  const auto units = [](const std::vector<std::string>& ids) {
    return counted(std::ssize(ids), "unit") + ": " +
           some_of(std::ssize(ids), 20, [&](int64_t i) { return ids[i]; });
  };
  line("bins", fmt::format("{:g} ms wide, {} in {}", milliseconds(1),
                           format_duration(milliseconds(manifest.rows()) / 1e3),
                           counted(std::ssize(manifest.stretches), "interval")));
  const bool has_sources = !manifest.feature_names.empty();
  if (has_sources) line("sources", units(manifest.feature_names));
  line("targets", units(manifest.target_names));
  if (has_sources) line("history", basis(manifest.basis));
  for (const data::Covariate& covariate : manifest.covariates) {
    line("covariate", printable(covariate.name, 80) +
                          (covariate.basis.lags > 0 ? ", " + basis(covariate.basis) : ""));
  }
  if (manifest.formula) return add_term_lines(design::Design(manifest), line);
  line("features", format_count(design::Design(manifest).features));
}

std::string sgd_summary(const trainer::SgdTrace& sgd_trace) {
  std::string text;
  if (sgd_trace.target) {
    text +=
        fmt::format("\nreached the target loss after {}, in pass {:.0f}, at iteration {}",
                    format_duration(sgd_trace.target->seconds), std::ceil(sgd_trace.target->pass),
                    format_count(sgd_trace.target->iteration));
  }
  if (sgd_trace.best_pass) {
    text += fmt::format("\nkept the coefficients of pass {}, which had the best validation loss",
                        *sgd_trace.best_pass);
  }
  return text + fmt::format("\n{} of {}, first step {:.3g}, schedule {}, momentum {:g}",
                            counted(sgd_trace.iterations, "update"),
                            counted(sgd_trace.minibatch, "row"), sgd_trace.step,
                            name_of(sgd_trace.schedule.decay), sgd_trace.momentum);
}

std::string producer_sums_summary(const trainer::FeedStats& feed) {
  const trainer::SumStats& sums = feed.sums;
  if (sums.answers == 0) return "";
  std::string text = fmt::format(
      "\nproducers returned {} of sums for {} of rows, and were sent {} of coefficients",
      format_size(sums.bytes), format_size(sums.row_bytes), format_size(sums.coefficient_bytes));
  if (sums.saved_bytes > 0) {
    text +=
        fmt::format("\nsparsifying saved {} ({:.0f}% of the sums)", format_size(sums.saved_bytes),
                    100 * static_cast<double>(sums.saved_bytes) /
                        static_cast<double>(sums.saved_bytes + sums.bytes));
  }
  for (const trainer::ProducerStats& producer : feed.producers) {
    text += fmt::format("\n  {}: {}, {:.3g} ms per batch", producer.name,
                        counted(producer.batches, "batch", "batches"),
                        1e3 * producer.seconds_per_batch());
  }
  return text;
}

}  // namespace

std::string bottleneck_summary(const trainer::Throughput& throughput, trainer::Stage stage,
                               std::string_view consumer) {
  const double batching = throughput.share(trainer::Stage::batching);
  const trainer::FeedStats& feed = throughput.feed;
  std::string text =
      fmt::format("held back by the {} (time: producers {:.0f}%, link {:.0f}%, {}{} {:.0f}%)",
                  stage == trainer::Stage::solver ? consumer : name_of(stage),
                  100 * throughput.share(trainer::Stage::producers),
                  100 * throughput.share(trainer::Stage::link),
                  batching > 0 ? fmt::format("batching {:.0f}%, ", 100 * batching) : "", consumer,
                  100 * throughput.share(trainer::Stage::solver));
  if (stage == trainer::Stage::producers && feed.prefetch < feed.workers) {
    text += fmt::format("\n[[prefetch={}]] cannot keep {} workers busy; raise it", feed.prefetch,
                        feed.workers);
  }
  if (feed.retries > 0)
    text += fmt::format("\n{} had to be given again", counted(feed.retries, "lease"));
  return text;
}

std::string transfer_summary(const trainer::Throughput& throughput) {
  const trainer::FeedStats& feed = throughput.feed;
  const auto producers = std::ranges::count_if(
      feed.producers, [](const trainer::ProducerStats& producer) { return producer.batches > 0; });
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

std::string data_summary(const data::Catalog& catalog) {
  const data::Manifest& manifest = catalog.manifest();
  if (const std::optional<data::Cube>& cube = manifest.cube) {
    return fmt::format("{} of {} in {}, cut from {}, of which {} are held at a time",
                       counted(cube->rows(), "patch", "patches"), format_size(cube->patch_bytes()),
                       counted((cube->rows() - 1) / manifest.batch_rows + 1, "batch", "batches"),
                       format_size(manifest.bytes()), format_size(cube->sweep.held_bytes));
  }
  std::string features = counted(design::Design(manifest).reported_features, "feature");
  if (manifest.is_recording() && !manifest.feature_names.empty())
    features += " of " + counted(std::ssize(manifest.feature_names), "unit");
  return fmt::format("{}, {}, {} in {}",
                     counted(catalog.rows(), manifest.is_recording() ? "bin" : "row"), features,
                     format_size(manifest.bytes()), counted(catalog.batches(), "batch", "batches"));
}

std::string inspection(const data::Catalog& catalog, const Speller& spell) {
  const data::Manifest& manifest = catalog.manifest();
  std::string text;
  const auto line = [&](std::string_view key, const std::string& value) {
    text += fmt::format("{:<10}{}\n", key, value);
  };
  const auto files = [](const std::vector<data::FileEntry>& entries) {
    return some_of(std::ssize(entries), 5, [&](int64_t i) { return entries[i].path; });
  };
  line("format", manifest.format);
  line("files", files(manifest.files));
  if (!manifest.label_files.empty()) line("labels", files(manifest.label_files));
  line("rows", format_count(catalog.rows()));
  if (manifest.is_recording()) add_recording_lines(manifest, line);
  for (const data::TensorType& type : manifest.is_recording() ? data::Schema() : manifest.schema) {
    if (type.name == data::codes_name || data::is_row_term(type.name)) continue;
    if (type.name == data::features_name && manifest.formula) {
      add_term_lines(design::Design(manifest), line);
      continue;
    }
    line(type.name == data::features_name  ? "features"
         : type.name == data::targets_name ? "target"
                                           : type.name,
         tensor_summary(type, manifest));
  }
  for (const data::Input& input : manifest.sent_inputs()) {
    if (input.role > data::Role::target) line(name_of(input.role), printable(input.name, 200));
  }
  for (const data::Input& input : manifest.inputs) {
    if (!input.is_coded()) continue;
    const int64_t count =
        std::ssize(input.levels) - std::ranges::count(input.levels, data::unseen_level);
    line("category", fmt::format("{}, {}: {}", printable(input.name, 200), counted(count, "level"),
                                 some_of(count, 10, [&](int64_t i) { return input.levels[i]; })));
  }
  if (const int64_t rows = manifest.files[0].chunk_rows; rows > 0 && !manifest.text)
    line("chunks", "of " + counted(rows, "row"));
  line("size", format_size(manifest.bytes()) + " as tensors");
  line("batches", catalog.batches() < 2
                      ? format_count(catalog.batches())
                      : fmt::format("{}, the first of {}", format_count(catalog.batches()),
                                    counted(catalog.place(0).rows, "row")));
  for (const std::string& note : manifest.notes) line("note", printable(spell(note), 1000));
  return text;
}

std::string fit_summary(const trainer::FitResult& result) {
  const trainer::Model& model = result.model;
  return fmt::format(
      "{} after {}: objective {:.12g} on {}{}\nreceived {}{}\n{}",
      model.converged   ? "converged"
      : model.is_done() ? "stopped"
                        : "not converged",
      counted(std::ssize(model.history), "pass", "passes") +
          (model.search ? fmt::format(", and {} of the search", model.search->passes) : ""),
      model.objective, counted(model.rows, "row"),
      model.sgd_trace ? sgd_summary(*model.sgd_trace) : "", transfer_summary(result.throughput),
      producer_sums_summary(result.throughput.feed),
      bottleneck_summary(result.throughput, result.throughput.bottleneck(), "solver"));
}

}  // namespace glmfeed::report
