#include "cli/console.hpp"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "cli/signals.hpp"

namespace glmfeed::cli {
namespace {

constexpr Seconds live_interval = 0.1;
constexpr Seconds log_interval = 5;
// Later passes are logged only as often as the status, since there may be hundreds of quick ones.
constexpr int64_t passes_always_logged = 20;
constexpr std::string_view erase_line = "\r\x1b[K";

// A log that cannot be written is no reason to stop a run.
void write_log(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

bool is_terminal() {
  const char* kind = ::secure_getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return;
  if (errno != EPIPE) throw run_error("standard output cannot be written: {}", errno_text(errno));
}

Console::Console(bool logs_json, bool prints_tables)
    : logs_json_(logs_json),
      prints_tables_(prints_tables),
      live_(!logs_json && is_terminal()),
      next_status_(live_ ? 0 : now() + log_interval) {}

void Console::write(std::string_view level, const std::string& line, const api::Pass* pass) {
  end_live_line();
  if (!logs_json_)
    return write_log(level == "info" ? line + "\n" : fmt::format("glmfeed: {}: {}\n", level, line));
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const int64_t milliseconds = since_epoch / std::chrono::milliseconds(1);
  nlohmann::ordered_json fields{
      {"time",
       fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(milliseconds / 1000), milliseconds % 1000)},
      {"level", level},
      {"message", line}};
  if (pass != nullptr) {
    fields.update({{"pass", pass->number},
                   {"objective", pass->objective.value_or(NAN)},
                   {"relative_gap", pass->relative_gap.value_or(NAN)},
                   {"rows_per_s", pass->rows_per_second}});
  }
  write_log(fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void Console::end_live_line() {
  if (std::exchange(has_live_line_, false)) write_log(erase_line);
}

// Only Ctrl-C gives a run up. After another signal, a supervisor may well start it again.
api::StopRequest Console::stop_wanted() {
  if (pending_signal() == 0) return api::StopRequest::no;
  return pending_signal() == SIGINT ? api::StopRequest::cancel : api::StopRequest::suspend;
}

void Console::pass_done(const api::Pass& pass) {
  if (pass.has_validation_scores ||
      (!live_ && (pass.number <= passes_always_logged || wants_status())))
    write("info", pass.line, &pass);
}

bool Console::wants_status() {
  if (now() < next_status_) return false;
  next_status_ = now() + (live_ ? live_interval : log_interval);
  return true;
}

void Console::status(const std::string& line) {
  if (line.empty()) return end_live_line();
  if (!live_) return log(line);
  has_live_line_ = true;
  write_log(std::string(erase_line) + line.substr(0, terminal_width() - 1));
}

void Console::table(const std::string& text) {
  end_live_line();
  print(text);
}

}  // namespace glmfeed::cli
