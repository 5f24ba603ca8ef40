#include "cli/options.hpp"

#include <algorithm>

#include "cli/help_text.hpp"
#include "cli/tune_flags.hpp"
#include "trainer/glm/model_file.hpp"
#include "wire/machine.hpp"

namespace glmfeed {
namespace {

class PredictFlags : DataFlags<PredictCommand> {
 public:
  explicit PredictFlags(Flags flags) {
    flags.argument("MODEL", command_.model_path, "A model file that fit wrote");
    add_data_flags(flags, command_.session.dataset);
    spikes_.add_file_flags(flags.group("Spikes"));
    spikes_.add_design_flags(flags.group(""));
    flags.group("Spikes").flag("--hertz", command_.hertz, "Write spikes a second, not a bin");
    add_session_flags(flags, command_.session);
    flags.group("Feed").choice<Device>("--device", command_.device, "The back end for scores");
    flags.group("Output").text("-o,--output", "OUT.csv|OUT.npy", command_.output,
                               "The mean response of each row (default: scores alone)");
    flags.group("Output").choice<TableFormat>("--output-format", command_.format,
                                              "Instead of the one that -o ends in");
    flags.group("Output").flag("--no-scores", command_.scores, "Ignore any target in the data",
                               false);
  }

  PredictCommand resolve() {
    const Model& model = command_.model = load_model(command_.model_path);
    Dataset& dataset = command_.session.dataset;
    if (command_.hertz && !model.spikes) throw input_error("--hertz: the model is not of spikes");
    if (model.spikes && !(dataset.targets.empty() && dataset.features.empty())) {
      throw input_error("--target and --features: the model settles these, so leave them out");
    }
    if (model.is_multinomial() && !(dataset.offset.empty() && dataset.exposure.empty())) {
      throw input_error("--offset and --exposure: a multinomial model takes neither");
    }
    dataset.spikes = spikes_.resolve(model.spikes);
    if (!command_.scores && !command_.output) throw input_error("--no-scores needs -o");
    dataset = dataset_for(model, dataset);
    if (!command_.scores && !model.spikes) dataset.targets.clear();
    return command_;
  }
};

class ProfileFlags : DataFlags<ProfileCommand> {
 public:
  explicit ProfileFlags(const Flags& command) {
    add_data_and_spikes(command);
    ProfileOptions& profile = command_.profile;
    Flags flags = command.group("Profile");
    const Flag passes =
        flags.count("--passes", profile.passes, 1, max_count, "Passes over the data (default 1)");
    flags.duration("--seconds", profile.seconds,
                   "Go on for this long instead; in a sweep, for each setting");
    flags.duration("--step-time", profile.step_time,
                   "Hold each batch this long, as a training step would");
    flags.duration("--delay", command_.session.delay, "Slow each batch of the local --producers");
    Flags sweep = command.group("Sweep");
    sweep.flag("--sweep", is_sweep_, "Try many settings, and recommend one").excludes(passes);
    add_axis(sweep, "--sweep-producers", "N,...", grid_.producers, parse_count, max_threads);
    add_axis(sweep, "--sweep-batch-bytes", "SIZE,...", grid_.batch_bytes, parse_size, max_count);
    add_axis(sweep, "--sweep-batch-rows", "N,...", grid_.batch_rows, parse_count, max_count);
    add_axis(sweep, "--sweep-prefetch", "N,...", grid_.prefetch, parse_count, max_prefetch);
    add_session_flags(command, command_.session);
    command_.session.dataset.batch_bytes = 0;  // To tell whether it is given.
    command.group("Output").text("-o,--output", "RESULT.json", command_.output,
                                 "Also save the JSON, which report can draw");
  }

  ProfileCommand resolve() {
    SessionOptions& session = with_spikes().session;
    if (is_sweep_) resolve_sweep(session);
    if (session.dataset.batch_bytes == 0) session.dataset.batch_bytes = Dataset().batch_bytes;
    if (session.delay > 0 && session.producers == 0) {
      throw input_error("--delay needs --producers; with --listen, give it to glmfeed produce");
    }
    return command_;
  }

 private:
  void add_axis(Flags flags, const std::string& name, const std::string& type,
                std::vector<int64_t>& values, std::optional<int64_t> (*parse)(std::string_view),
                int64_t most) {
    const auto take = [=, this, &values](const std::string& given) {
      const std::optional<int64_t> value = parse(given);
      if (!value || *value < 1 || *value > most)
        throw input_error("{}: {} is not in its range", name, given);
      values.push_back(*value);
      is_sweep_ = true;
    };
    flags.each(name, type, "Try these, instead of the default ones", take).comma_separated();
  }

  // A flag that has one value fixes its axis, except --producers, which is the most to try.
  void resolve_sweep(SessionOptions& session) {
    const auto fix = [](std::vector<int64_t>& axis, int64_t value) {
      if (axis.empty() && value > 0) axis = {value};
    };
    if (!grid_.batch_rows.empty() && !grid_.batch_bytes.empty()) {
      throw input_error("--sweep-batch-rows excludes --sweep-batch-bytes");
    }
    if (grid_.batch_bytes.empty()) fix(grid_.batch_rows, session.dataset.batch_rows);
    fix(grid_.batch_bytes, session.dataset.batch_bytes);
    fix(grid_.prefetch, std::exchange(session.feed.prefetch, 0));
    const int64_t most = grid_.producers.empty() ? 0 : std::ranges::max(grid_.producers);
    if (session.listen) {
      session.feed.min_producers = std::max(session.feed.min_producers, most);
    } else {
      if (most > 0 || session.producers == 0)
        session.producers = most > 0 ? most : std::max<int64_t>(4, usable_cores());
      if (session.threads == 0) session.threads = session.producers;  // One each.
    }
    command_.sweep = grid_;
  }

  bool is_sweep_ = false;
  SweepGrid grid_;
};

class InspectFlags : DataFlags<InspectCommand> {
 public:
  explicit InspectFlags(const Flags& flags) {
    add_data_and_spikes(flags);
    add_session_flags(flags, command_.session);
    flags.group("Output").text("-o,--output", "OUT.npy", command_.output,
                               "Write the decoded features");
  }
  InspectCommand resolve() { return with_spikes(); }
};

void add_produce_flags(Flags flags, ProduceCommand& command) {
  flags.text("--connect", "ADDRESS", command.connect, "The trainer's --listen address").required();
  flags.list("--root", "DIR|URL", command.roots,
             "Read only under these; a relative path is under the first (default: this folder)");
  flags.flag("--stay", command.stay, "Wait for the next run when one ends");
  flags.duration("--delay", command.delay, "Slow each batch, for sizing and tests");
  flags.count("--threads", command.threads, 1, max_threads,
              "Batches made at once (default: one a core, or 1 with --delay)");
  flags.size("--cache", command.cache_bytes, 0,
             "Keep batches for --compute producer (default: a quarter of the memory)");
  flags.flag("--quiet", command.quiet, "Show only errors");
  flags.text("--keys", "DIR", command.keys,
             "Prove this producer and its trainer with the keys that keygen wrote");
  add_watching_flags(flags, command.metrics, command.log_format);
  flags.group("").count("--parent", command.parent, 1, max_count, "");
}

void add_export_flags(Flags flags, ExportCommand& command) {
  flags.argument("MODEL", command.model_path, "A model file that fit wrote");
  flags
      .text("-o,--output", "OUT.npz|OUT.csv", command.output,
            "An npz for nemos.load_model, or a CSV of the coupling filters")
      .required();
}

FitCommand with_checkpoint(FitFlags& flags, Seconds interval) {
  FitCommand command = flags.resolve();
  if (!command.checkpoint) return command;
  std::vector<std::string> settings = flags.settings();
  // A fit may go on elsewhere, and a descent for longer than was first allowed.
  std::erase_if(settings, [&](const std::string& flag) {
    return flag.starts_with("--device=") || flag == "--compute=trainer" ||
           (flag.starts_with("--max-passes=") && !is_stochastic(command.fit.method));
  });
  command.fit.checkpoint = {*command.checkpoint, interval, std::move(settings)};
  return command;
}

// Every command with its flags, for one reading.
class Program {
 public:
  Program() {
    fit_flags_.group("Output").duration("--checkpoint-every", checkpoint_interval_,
                                        "Also within a pass (default 10s)");
    add_export_flags(
        line_.add_command("export", "Write a model for nemos, or its filters", help::export_model),
        export_);
    add_produce_flags(line_.add_command("produce", "Serve batches to a trainer", help::produce),
                      produce_);
    Flags report = line_.add_command(
        "report", "Draw a model, a search or a profile as one HTML page", help::report);
    report.argument("RESULT", report_.result_path,
                    "A model file, or the JSON that tune or profile saved");
    report.text("-o,--output", "OUT.html", report_.output, "The page").required();
    Flags keygen = line_.add_command("keygen", "Write the keys that --keys reads", help::keygen);
    keygen.argument("DIR", keygen_.folder, "A new folder for them");
    keygen.text("--trainer", "DIR", keygen_.trainer,
                "Make only a producer's, and add it to this trainer's list");
    line_
        .add_command("doctor", "Check the machine, and each back end against the reference",
                     help::doctor)
        .flag("--json", doctor_.json, "Print one JSON object on standard output");
  }

  [[nodiscard]] const CommandLine& line() const { return line_; }

  Command parse(const std::vector<std::string>& arguments) {
    const auto [command, text] = line_.parse(arguments);
    if (command == "demo") return DemoCommand{};
    if (command == "fit") return with_checkpoint(fit_, checkpoint_interval_);
    if (command == "tune") return resolve_tune(arguments);
    if (command == "predict") return predict_.resolve();
    if (command == "export") return export_;
    if (command == "produce") return produce_;
    if (command == "profile") return profile_.resolve();
    if (command == "inspect") return inspect_.resolve();
    if (command == "report") return report_;
    if (command == "keygen") return keygen_;
    if (command == "doctor") return doctor_;
    return PrintCommand{text};
  }

 private:
  CommandLine line_{"glmfeed fits generalized linear models to data streamed from many producers.",
                    help::program};
  Flags demo_flags_ = line_.add_command(
      "demo", "Fit real data through two producers, then profile the feed", help::demo);
  Flags fit_flags_ = line_.add_command("fit", "Fit a model", help::fit);
  FitFlags fit_{fit_flags_};
  Seconds checkpoint_interval_ = CheckpointOptions().interval;
  TuneFlags tune_{
      line_.add_command("tune", "Cross-validate settings, and fit the best", help::tune)};
  PredictFlags predict_{
      line_.add_command("predict", "Write a model's mean responses, and score it", help::predict)};
  ProfileFlags profile_{line_.add_command(
      "profile", "Stream the data without training, and report the rate", help::profile)};
  InspectFlags inspect_{
      line_.add_command("inspect", "Show rows, columns, types and batches", help::inspect)};
  ExportCommand export_;
  ProduceCommand produce_;
  ReportCommand report_;
  KeygenCommand keygen_;
  DoctorCommand doctor_;
};

}  // namespace

LogFormat log_format_in(const std::vector<std::string_view>& arguments) {
  const auto is_split = [](std::string_view flag, std::string_view value) {
    return flag == "--log-format" && value == "json";
  };
  const bool is_json = std::ranges::count(arguments, "--log-format=json") > 0 ||
                       std::ranges::adjacent_find(arguments, is_split) != arguments.end();
  return is_json ? LogFormat::json : LogFormat::text;
}

Command parse_command_line(const std::vector<std::string>& arguments) {
  return Program().parse(arguments);
}

std::vector<FlagUse> flags_of_command(const std::string& command) {
  return Program().line().flags_of(command);
}

}  // namespace glmfeed
