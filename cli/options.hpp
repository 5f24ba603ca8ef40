// What the command line can ask for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "trainer/backend/device/choice.hpp"
#include "trainer/fit/fit.hpp"
#include "trainer/predict/predict.hpp"
#include "trainer/profile/sweep.hpp"
#include "trainer/tune/tune.hpp"

namespace glmfeed::cli {

enum class Transport { automatic, tcp, ipc, shm };

constexpr std::array<std::string_view, 4> names_of(Transport /*tag*/) {
  return {"auto", "tcp", "ipc", "shm"};
}

// What every command that reads data has in common.
struct SessionOptions {
  data::Dataset dataset;
  trainer::FeedOptions feed;
  int64_t producers = 0;  // Local processes; 0 for threads.
  std::optional<std::string> listen;
  Transport transport = Transport::automatic;
  bool insecure = false;
  int64_t threads = 0;  // 0: one for each usable core.
  Seconds delay = 0;    // Of local producers, for each batch.
  bool json = false;
  bool quiet = false;
  std::optional<std::string> keys;
  std::optional<std::string> metrics;
  LogFormat log_format = LogFormat::text;
  Host host;
};

struct FitCommand {
  SessionOptions session;
  trainer::FitOptions fit;
  trainer::Device device = trainer::Device::automatic;
  std::string output;
  std::optional<std::string> mask;
  std::optional<std::string> checkpoint;
};

struct TuneCommand {
  FitCommand fit;  // Of the first valid setting.
  trainer::TuneOptions tune;
  trainer::Search search;  // Without trials, unless it is merged.
  bool is_shard = false;
  std::vector<std::string> shard_paths;  // That are merged.
};

struct PredictCommand {
  SessionOptions session;
  std::string model_path;
  trainer::Model model;
  trainer::Device device = trainer::Device::automatic;
  std::optional<std::string> output;
  std::optional<trainer::TableFormat> format;  // Otherwise by the name of the output.
  bool hertz = false;
  bool scores = true;
};

struct ExportCommand {
  std::string model_path;
  std::string output;
  Host host;
};

struct ProfileCommand {
  SessionOptions session;
  trainer::ProfileOptions profile;
  std::optional<trainer::SweepGrid> sweep;
  std::optional<std::string> output;
};

struct ReportCommand {
  std::string result_path;
  std::string output;
};

struct InspectCommand {
  SessionOptions session;
  std::optional<std::string> output;
};

struct ProduceCommand {
  std::string connect;
  std::vector<std::string> roots;  // Empty: the current folder.
  // The trainer that started it, whose files it may all read, and with which it ends.
  std::optional<int64_t> parent;
  bool stay = false;
  Seconds delay = 0;
  int64_t threads = 0;
  std::optional<int64_t> cache_bytes;
  bool quiet = false;
  std::optional<std::string> keys;
  bool insecure = false;
  std::optional<std::string> metrics;
  LogFormat log_format = LogFormat::text;
  Host host;
};

struct KeygenCommand {
  std::string folder;
  std::optional<std::string> trainer;  // The folder of one that is to take another producer.
};

struct DemoCommand {};

struct DoctorCommand {
  bool json = false;
};

// For --help and --version.
struct PrintCommand {
  std::string text;
};

using Command = std::variant<PrintCommand, FitCommand, TuneCommand, PredictCommand, ExportCommand,
                             ReportCommand, ProfileCommand, InspectCommand, ProduceCommand,
                             KeygenCommand, DemoCommand, DoctorCommand>;

// For the errors of a command line that cannot be read.
LogFormat log_format_in(const std::vector<std::string_view>& arguments);

// The arguments follow the name of the program. Throws an input error for bad usage.
Command parse_command_line(const std::vector<std::string>& arguments);

// Those of one command.
std::vector<FlagUse> flags_of_command(const std::string& command);

}  // namespace glmfeed::cli
