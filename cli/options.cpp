#include "cli/options.hpp"

#include <algorithm>

#include "cli/help_text.hpp"
#include "cli/predict_flags.hpp"
#include "cli/profile_flags.hpp"
#include "cli/tune_flags.hpp"

namespace glmfeed::cli {
namespace {

class InspectFlags : DataFlags<InspectCommand> {
 public:
  explicit InspectFlags(const Flags& flags) {
    add_data_and_spikes(flags);
    add_session_flags(flags, command_.session);
    flags.group("Output").text("-o,--output", "OUT.npy", command_.output,
                               "Write the decoded features");
  }
  InspectCommand resolve() {
    command_.session.dataset.for_inspection = !command_.output;
    return with_spikes();
  }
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
  const Flag keys =
      flags.text("--keys", "DIR", command.keys,
                 "Prove this producer and its trainer with the keys that keygen wrote");
  flags.flag("--insecure", command.insecure, "Serve a trainer of any user of this host")
      .excludes(keys);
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
           (flag.starts_with("--max-passes=") && !trainer::is_stochastic(command.fit.method));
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
  Seconds checkpoint_interval_ = trainer::CheckpointOptions().interval;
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

}  // namespace glmfeed::cli
