#include "cli/console.hpp"

#include <fmt/chrono.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/field_mentions.hpp"
#include "base/units.hpp"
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

std::string rates(const trainer::Progress& progress) {
  return fmt::format("{} rows/s  {}", format_rate(progress.rows_per_second),
                     progress.bytes_per_second > 0
                         ? fmt::format("{:.3g} Gb/s", progress.bytes_per_second * 8 / 1e9)
                         : "0 Gb/s (cached)");
}

std::string pass_line(const trainer::Progress& progress) {
  if (const std::optional<trainer::PassScores>& scores = progress.scores) {
    return fmt::format(
        "pass {}  training loss {:.6g} error {:.4g}  validation loss {:.6g} error {:.4g}{}",
        progress.pass, scores->loss, scores->error, scores->validation_loss,
        scores->validation_error,
        scores->step_share < 1 ? fmt::format("  step 1/{:.3g}", 1 / scores->step_share) : "");
  }
  if (!progress.note.empty())
    return fmt::format("pass {}  {}  {}", progress.pass, progress.note, rates(progress));
  return fmt::format(
      "pass {}  objective {:.12g}  {}{}", progress.pass, progress.objective.value_or(0),
      progress.relative_gap ? fmt::format("gap {:.1e}  ", *progress.relative_gap) : "",
      rates(progress));
}

}  // namespace

std::string with_flags(std::string_view message) {
  return spell_fields(message, [](const FieldMention& field) -> std::optional<std::string> {
    if (field.name.empty() || field.name[0] < 'a') return std::nullopt;
    std::string flag = fmt::format("--{}", field.name);
    std::ranges::replace(flag, '_', '-');
    return field.value ? fmt::format("{} {}", flag, *field.value) : flag;
  });
}

void print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
    return;
  if (errno != EPIPE) throw run_error("standard output cannot be written: {}", errno_text(errno));
}

Console::Console(bool quiet, LogFormat format, Host host)
    : quiet_(quiet),
      format_(format),
      host_(std::move(host)),
      live_(host_.show || (format == LogFormat::text && is_terminal())),
      next_status_(live_ ? 0 : now() + log_interval) {}

void Console::write(Channel level, const std::string& message, const trainer::Progress* pass) {
  const std::string line = with_flags(message);
  if (host_.show) return host_.show(level, line);
  end_live_line();
  if (format_ == LogFormat::text) {
    return write_log(level == Channel::info
                         ? line + "\n"
                         : fmt::format("glmfeed: {}: {}\n", name_of(level), line));
  }
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  const int64_t milliseconds = since_epoch / std::chrono::milliseconds(1);
  nlohmann::ordered_json fields{
      {"time",
       fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(milliseconds / 1000), milliseconds % 1000)},
      {"level", name_of(level)},
      {"message", line}};
  if (pass != nullptr) {
    fields.update({{"pass", pass->pass},
                   {"objective", pass->objective.value_or(NAN)},
                   {"relative_gap", pass->relative_gap.value_or(NAN)},
                   {"rows_per_s", pass->rows_per_second}});
  }
  write_log(fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void Console::end_live_line() {
  if (!std::exchange(has_live_line_, false)) return;
  host_.show ? host_.show(Channel::status, "") : write_log(erase_line);
}

void Console::print(const std::string& text) {
  end_live_line();
  host_.show ? host_.show(Channel::output, with_flags(text))
             : glmfeed::cli::print(with_flags(text));
}

bool Console::is_cancelled() const { return is_stopped_by_host_ || pending_signal() == SIGINT; }

void Console::say(const std::string& line) {
  if (!quiet_) write(Channel::info, line);
}

void Console::error(const std::string& line) { write(Channel::error, line); }

void Console::poll() {
  throw_if_interrupted();
  if ((is_stopped_by_host_ = host_.goes_on && !host_.goes_on())) throw Interrupted();
  for (const std::function<void()>& check : checks_) check();
}

void Console::log(const std::string& line) { say(line); }

void Console::warn(const std::string& line) { write(Channel::warning, line); }

bool Console::is_due() {
  if (quiet_ || now() < next_status_) return false;
  next_status_ = now() + (live_ ? live_interval : log_interval);
  return true;
}

void Console::show(const std::string& status) {
  if (!live_) return say(status);
  has_live_line_ = true;
  if (host_.show) return host_.show(Channel::status, status);
  write_log(std::string(erase_line) + status.substr(0, terminal_width() - 1));
}

void Console::waiting(int64_t producers, int64_t wanted) {
  if (is_due()) show(fmt::format("waiting for producers: {} of {}", producers, wanted));
}

void Console::hashing(double fraction) {
  if (is_due()) show(fmt::format("hashing the data {:3.0f}%", 100 * fraction));
}

void Console::indexing(double fraction) {
  if (is_due()) show(fmt::format("indexing {:3.0f}%", 100 * fraction));
}

void Console::progress(const trainer::Progress& progress) {
  latest_ = progress;
  if (!is_due()) return;
  const bool is_sample = progress.pass == 0;
  std::string status = fmt::format("{} {:3.0f}%  ",
                                   progress.is_scoring ? "scoring"
                                   : is_sample         ? "sample"
                                                       : fmt::format("pass {}", progress.pass),
                                   100 * progress.fraction);
  if (progress.objective) status += fmt::format("objective {:.8g}  ", *progress.objective);
  if (!progress.note.empty()) status += progress.note + "  ";
  status += rates(progress);
  if (!is_sample && progress.time_left) {
    status += fmt::format("  {} left", format_duration(*progress.time_left));
  }
  show(status);
}

void Console::pass_done(const trainer::Progress& progress) {
  latest_ = progress;
  ++passes_;
  const bool is_shown = progress.scores || host_.show ||
                        (!live_ && (progress.pass <= passes_always_logged || is_due()));
  if (is_shown && !quiet_) write(Channel::info, pass_line(progress), &progress);
}

}  // namespace glmfeed::cli
