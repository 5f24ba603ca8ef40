#include "cli/data_flags.hpp"

#include <algorithm>

#include "producer/formats/registry.hpp"

namespace glmfeed::cli {
namespace {

void add_csv_flags(Flags flags, data::CsvOptions& csv) {
  flags.parsed("--delimiter", "CHAR", csv.delimiter, "Between cells (default: found from the file)",
               "tab, space or one of , ; | : ^ ~", [](const std::string& given) {
                 const std::string mark = given == "tab" || given == "\\t" ? "\t"
                                          : given == "space"               ? " "
                                                                           : given;
                 const bool is_mark =
                     mark.size() == 1 &&
                     std::string_view("\t ,;|:^~").find(mark) != std::string_view::npos;
                 return is_mark ? std::optional(mark) : std::nullopt;
               });
  flags.parsed("--decimal", "CHAR", csv.decimal, "The decimal mark (default: found from the file)",
               ". or ,", [](const std::string& given) {
                 return given == "." || given == "," ? std::optional(given) : std::nullopt;
               });
  flags.count("--skip-rows", csv.skip_rows, 0, max_count,
              "The lines above the header (default: found from the file)");
  flags.count("--skip-footer", csv.skip_footer, 0, max_count,
              "The lines below the last row, such as totals");
  flags.flag("--units-row", csv.has_units_row, "Leave out the line below the header");
  flags.choice<data::Quotes>("--quotes", csv.quotes,
                             "How a cell holds a quote (default: found from each cell)");
}

}  // namespace

void add_column_flags(Flags flags, data::Dataset& dataset) {
  flags.list("--exclude", "COL[,COL]", dataset.excluded, "Columns that are no features")
      .comma_separated();
  flags
      .list("--categorical", "COL[,COL]", dataset.categorical,
            "Columns of levels, beside those that hold words")
      .comma_separated();
  flags.flag("--keep-all-levels", dataset.keep_all_levels,
             "Give the first level a coefficient too, as a penalty allows");
}

void add_data_flags(const Flags& command, data::Dataset& dataset) {
  Flags flags = command.group("Data");
  flags.arguments("DATA", dataset.paths,
                  "Files, folders, globs or URLs of npy, Zarr, CSV, Parquet or LIBSVM; "
                  "synthetic:rows=N,cols=P[,family=F][,seed=S]; or external: for glmfeed.serve");
  flags
      .list("--target", "COL[,COL]", dataset.targets,
            "The target columns of a table, or the target units of spikes")
      .comma_separated();
  flags.list("--labels", "ARRAY", dataset.labels, "The target of an array; 2-d for many outputs");
  flags
      .list("--features", "COL[,COL]", dataset.features,
            "The feature columns (default: all others)")
      .comma_separated();
  flags.text("--weight", "COL|ARRAY", dataset.weight, "Each row's weight");
  flags.text("--offset", "COL|ARRAY", dataset.offset, "Added to each row's linear predictor");
  flags.text("--exposure", "COL|ARRAY", dataset.exposure, "The same with its logarithm");
  flags
      .list("--na-values", "A[,B]", dataset.na_values,
            "Further marks of a missing value, such as *** or -9999")
      .comma_separated();
  flags.flag("--live-files", dataset.are_files_live,
             "The files named are the live ones of a Delta or Iceberg table");
  add_csv_flags(command.group("CSV files"), dataset.csv);
  const std::vector<std::string> formats = producer::file_format_names();
  const std::string names = fmt::format("{}", fmt::join(formats, ", "));
  flags.parsed("--format", "NAME", dataset.format, "Instead of the guess from the name: " + names,
               "one of " + names, [=](const std::string& given) {
                 return std::ranges::count(formats, given) > 0 ? std::optional(given)
                                                               : std::nullopt;
               });
}

void add_watching_flags(Flags flags, std::optional<std::string>& metrics, LogFormat& format) {
  flags.text("--metrics", "HOST:PORT", metrics, "Serve /metrics, /healthz and /readyz");
  flags.choice<LogFormat>("--log-format", format, "Of standard error");
}

void add_session_flags(const Flags& command, SessionOptions& session) {
  Flags flags = command.group("Feed");
  const Flag producers = flags.count("--producers", session.producers, 0, max_threads,
                                     "Run producers as N local processes (default: as threads)");
  flags
      .text("--listen", "ADDRESS", session.listen,
            "Wait for producers at tcp://HOST:PORT or ipc://PATH")
      .excludes(producers);
  flags.count("--min-producers", session.feed.min_producers, 1, max_count,
              "Start once this many have joined (default 1)");
  flags.duration("--wait", session.feed.wait,
                 "Give up after this long without them (default 10min)");
  const Flag keys = flags.text("--keys", "DIR", session.keys,
                               "Encrypt, and admit only the producers that this folder lists");
  flags.flag("--insecure", session.insecure, "Admit anyone: other users, and other hosts")
      .excludes(keys);
  flags.choice<Transport>("--transport", session.transport, "Between processes");
  flags.choice<Compression>("--compress", session.feed.compression, "For slow links");
  flags.flag("--checksum", session.feed.checksum, "Have a batch that arrives damaged sent again");
  flags.count("--prefetch", session.feed.prefetch, 1, wire::max_prefetch,
              "Batches in flight, over all producers (default: 2 a worker, at least 8)");
  const Flag rows =
      flags.count("--batch-rows", session.dataset.batch_rows, 1, max_count, "Rows in a batch");
  flags.size("--batch-bytes", session.dataset.batch_bytes, 1, "Bytes in a batch (default 8MiB)")
      .excludes(rows);
  flags.count("--threads", session.threads, 1, max_threads,
              "Threads to compute with (default: one a core)");
  Flags output = command.group("Output");
  output.flag("--json", session.json, "Print one JSON object on standard output");
  output.flag("--quiet", session.quiet, "Show no progress or summary, only warnings and errors");
  add_watching_flags(output, session.metrics, session.log_format);
}

}  // namespace glmfeed::cli
