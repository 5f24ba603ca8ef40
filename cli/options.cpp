#include "cli/options.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/help_text.hpp"
#include "cli/units.hpp"
#include "producer/reader.hpp"

namespace glmfeed {
namespace {

constexpr int64_t max_threads = 1024;

// Adds flags to one group of a command. Each value is checked as it is read.
class Flags {
 public:
  Flags(CLI::App& app, std::string group) : app_(app), group_(std::move(group)) {}

  CLI::Option* flag(const std::string& name, bool& value, const std::string& help) {
    return app_
        .add_flag_callback(
            name, [&value] { value = true; }, help)
        ->group(group_);
  }

  CLI::Option* text(const std::string& name, const std::string& type, const std::string& help,
                    const std::function<void(const std::string&)>& take) {
    const auto callback = [take](const CLI::results_t& values) {
      for (const std::string& value : values) take(value);
      return true;
    };
    // As in most programs, a flag that is given again overrides itself.
    return app_.add_option(name, callback, help)
        ->type_name(type)
        ->group(group_)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  CLI::Option* list(const std::string& name, const std::string& type,
                    std::vector<std::string>& values, const std::string& help) {
    return text(name, type, help, [&values](const std::string& value) { values.push_back(value); })
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  template <class Value>
  CLI::Option* count(const std::string& name, Value& value, int64_t least, int64_t most,
                     const std::string& help) {
    const std::string expected = most == max_count
                                     ? fmt::format("a whole number from {}", least)
                                     : fmt::format("a whole number from {} to {}", least, most);
    return parsed(name, "N", value, help, expected, [=](const std::string& given) {
      const auto number = parse_count(given);
      return number && *number >= least && *number <= most ? number : std::nullopt;
    });
  }

  template <class Value>
  CLI::Option* size(const std::string& name, Value& value, int64_t least, const std::string& help) {
    return parsed(name, "SIZE", value, help, "a size such as 8MiB", [=](const std::string& given) {
      const auto bytes = parse_size(given);
      return bytes && *bytes >= least ? bytes : std::nullopt;
    });
  }

  template <class Value>
  CLI::Option* duration(const std::string& name, Value& value, const std::string& help) {
    return parsed(name, "DURATION", value, help, "a duration such as 30s or 5ms", parse_duration);
  }

  template <class Enum>
  CLI::Option* choice(const std::string& name, Enum& value, const std::string& help) {
    const std::string names = fmt::format("{}", fmt::join(all_names<Enum>(), ", "));
    return parsed(name, "NAME", value, fmt::format("{}: {}", help, names), "one of " + names,
                  from_name<Enum>);
  }

  template <class Value, class Parse>
  CLI::Option* parsed(const std::string& name, const std::string& type, Value& value,
                      const std::string& help, const std::string& expected, Parse parse) {
    return text(name, type, help, [=, &value](const std::string& given) {
      const auto result = parse(given);
      if (!result) throw input_error("{} {}: the value must be {}", name, given, expected);
      value = *result;
    });
  }

 private:
  CLI::App& app_;
  std::string group_;
};

void add_data_flags(CLI::App& app, Dataset& dataset) {
  app.add_option("DATA", dataset.paths,
                 "Files, folders or globs, or synthetic:rows=N,cols=P[,family=F][,seed=S]")
      ->required()
      ->type_name("");
  Flags flags(app, "Data");
  flags
      .list("--target", "COL[,COL]", dataset.targets,
            "The target column of a table; several for many outputs")
      ->delimiter(',');
  flags.list("--labels", "ARRAY", dataset.labels,
             "The target of an npy array; 2-d for many outputs");
  flags
      .list("--features", "COL[,COL]", dataset.features,
            "The feature columns (default: all others)")
      ->delimiter(',');
  const std::vector<std::string> formats = file_format_names();
  const std::string names = fmt::format("{}", fmt::join(formats, ", "));
  flags.parsed("--format", "NAME", dataset.format, "Instead of the guess from the name: " + names,
               "one of " + names, [=](const std::string& given) {
                 return std::ranges::count(formats, given) > 0 ? std::optional(given)
                                                               : std::nullopt;
               });
}

void add_session_flags(CLI::App& app, SessionOptions& session) {
  Flags flags(app, "Feed");
  auto* producers = flags.count("--producers", session.producers, 0, max_threads,
                                "Run producers as N local processes (default: as threads)");
  auto* listen =
      flags.text("--listen", "ADDRESS", "Wait for producers at tcp://HOST:PORT or ipc://PATH",
                 [&](const std::string& address) { session.listen = address; });
  listen->excludes(producers);
  flags.count("--min-producers", session.feed.min_producers, 1, max_count,
              "Start once this many have joined (default 1)");
  flags.duration("--wait", session.feed.wait,
                 "Give up after this long without them (default 10min)");
  flags.flag("--insecure", session.insecure, "Allow --listen beyond loopback, open to anyone");
  flags.choice("--transport", session.transport, "Between processes");
  flags.count("--prefetch", session.feed.prefetch, 1, max_prefetch,
              "Batches in flight, over all producers (default: 2 a worker, at least 8)");
  auto* rows =
      flags.count("--batch-rows", session.dataset.batch_rows, 1, max_count, "Rows in a batch");
  flags.size("--batch-bytes", session.dataset.batch_bytes, 1, "Bytes in a batch (default 8MiB)")
      ->excludes(rows);
  flags.count("--threads", session.threads, 1, max_threads,
              "Threads to compute with (default: one a core)");
  Flags output(app, "Output");
  output.flag("--json", session.json, "Print one JSON object on standard output");
  output.flag("--quiet", session.quiet, "Show no progress or summary, only warnings and errors");
}

void add_model_flags(CLI::App& app, FitCommand& command, std::string& link) {
  Flags(app, "Data")
      .parsed("--missing", "NAME", command.session.dataset.missing,
              "A row with a missing value: drop (default) or error", "drop or error",
              [](const std::string& given) {
                return given == "keep" ? std::nullopt : from_name<Missing>(given);
              });
  ModelSpec& spec = command.fit.spec;
  Flags model(app, "Model");
  model.choice("--family", spec.family, "The first is the default");
  model.text("--link", "NAME", "The family's own: identity, logit or log",
             [&](const std::string& name) { link = name; });
  model.parsed("--alpha", "A", spec.alpha, "The strength of the ridge penalty (default 0)",
               "a number from 0", [](const std::string& given) {
                 return parse_real(given) >= 0.0 ? parse_real(given) : std::nullopt;
               });
  app.add_flag_callback(
         "--no-intercept", [&] { spec.intercept = false; }, "Fit no intercept")
      ->group("Model");

  Flags solver(app, "Solver");
  solver.choice("--solver", command.fit.method, "The method");
  solver.parsed("--tol", "T", command.fit.tolerance,
                "The relative objective gap to reach (default 1e-8)", "a number above 0",
                [](const std::string& given) {
                  return parse_real(given) > 0.0 ? parse_real(given) : std::nullopt;
                });
  solver.count("--max-passes", command.fit.max_passes, 1, max_count,
               "Give up after this many (default 1000)");
  solver.count("--seed", command.fit.seed, 0, max_count, "Picks the sample that a fit starts from");
  solver.choice("--device", command.device, "The back end");
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& summary,
                      std::string_view examples) {
  return *app.add_subcommand(name, summary)->footer(std::string(examples))->group("Commands");
}

void add_fit(CLI::App& root, FitCommand& command, std::string& link) {
  CLI::App& app = add_command(root, "fit", "Fit a model", help::fit);
  command.session.dataset.missing = Missing::drop;
  add_data_flags(app, command.session.dataset);
  add_model_flags(app, command, link);
  add_session_flags(app, command.session);
  Flags(app, "Feed")
      .size("--cache", command.session.feed.cache_bytes, 0,
            "Keep batches for later passes (default: half of the memory; 0: none)");
  Flags(app, "Output")
      .text("-o,--output", "MODEL.json", "The model file",
            [&](const std::string& path) { command.output = path; })
      ->required();
}

void add_produce(CLI::App& root, ProduceCommand& command) {
  CLI::App& app = add_command(root, "produce", "Serve batches to a trainer", help::produce);
  Flags flags(app, "Options");
  flags
      .text("--connect", "ADDRESS", "The trainer's --listen address",
            [&](const std::string& address) { command.connect = address; })
      ->required();
  flags.text("--root", "DIR", "Read only under this folder (default: the current one)",
             [&](const std::string& folder) { command.root = folder; });
  flags.flag("--stay", command.stay, "Wait for the next run when one ends");
  flags.duration("--delay", command.delay, "Slow each batch, for sizing and tests");
  flags.count("--threads", command.threads, 1, max_threads,
              "Batches made at once (default: one a core, or 1 with --delay)");
  flags.flag("--quiet", command.quiet, "Show only errors");
  Flags(app, "").flag("--local", command.local, "");
}

void add_profile(CLI::App& root, ProfileCommand& command) {
  CLI::App& app = add_command(
      root, "profile", "Stream the data without training, and report the rate", help::profile);
  add_data_flags(app, command.session.dataset);
  Flags flags(app, "Length");
  flags.count("--passes", command.profile.passes, 1, max_count, "Passes over the data (default 1)");
  flags.duration("--seconds", command.profile.seconds, "Go on for this long instead");
  add_session_flags(app, command.session);
}

void add_inspect(CLI::App& root, InspectCommand& command) {
  CLI::App& app =
      add_command(root, "inspect", "Show rows, columns, types and batches", help::inspect);
  add_data_flags(app, command.session.dataset);
  add_session_flags(app, command.session);
  Flags(app, "Output")
      .text("-o,--output", "OUT.npy", "Write the decoded features",
            [&](const std::string& path) { command.output = path; });
}

FitCommand complete(FitCommand command, const std::string& link) {
  const Family family = command.fit.spec.family;
  if (!link.empty() && link != link_name(family)) {
    throw input_error("--link {}: the {} family takes the link {}", link, name_of(family),
                      link_name(family));
  }
  // Synthetic targets follow the family that is fitted, unless they name their own.
  for (std::string& path : command.session.dataset.paths) {
    if (path.starts_with("synthetic:") && path.find("family=") == std::string::npos &&
        family != Family::gaussian) {
      path += fmt::format(",family={}", name_of(family));
    }
  }
  return command;
}

}  // namespace

Command parse_command_line(int count, const char* const* arguments) {
  CLI::App app("glmfeed fits generalized linear models to data streamed from many producers.",
               "glmfeed");
  app.footer(std::string(help::program));
  app.set_version_flag("--version", "glmfeed " GLMFEED_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  FitCommand fit;
  std::string link;
  ProduceCommand produce;
  ProfileCommand profile;
  InspectCommand inspect;
  add_command(app, "demo", "Fit real data through two producers, then profile the feed",
              help::demo);
  add_fit(app, fit, link);
  add_produce(app, produce);
  add_profile(app, profile);
  add_inspect(app, inspect);
  DoctorCommand doctor;
  Flags(add_command(app, "doctor", "Check the machine, and each back end against the reference",
                    help::doctor),
        "Options")
      .flag("--json", doctor.json, "Print one JSON object on standard output");
  try {
    app.parse(count, arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{app.help()};
  } catch (const CLI::CallForVersion& version) {
    return PrintCommand{fmt::format("{}\n", version.what())};
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw input_error("{}; see glmfeed {}--help", error.what(),
                      chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  if (app.got_subcommand("demo")) return DemoCommand{};
  if (app.got_subcommand("doctor")) return doctor;
  if (app.got_subcommand("fit")) return complete(std::move(fit), link);
  if (app.got_subcommand("produce")) return produce;
  if (app.got_subcommand("profile")) return profile;
  if (app.got_subcommand("inspect")) return inspect;
  throw input_error("a command is needed\n\n{}", app.help());
}

}  // namespace glmfeed
