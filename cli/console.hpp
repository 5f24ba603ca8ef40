// Progress on standard error: one live line on a terminal, and plain log lines elsewhere.
#pragma once

#include <functional>
#include <string>

#include "cli/host.hpp"
#include "trainer/execute/observer.hpp"

namespace glmfeed::cli {

// Writes to standard output, and throws if that fails.
void print(const std::string& text);

// With the fields that it mentions spelled as flags.
std::string with_flags(std::string_view message);

enum class LogFormat { text, json };

constexpr std::array<std::string_view, 2> names_of(LogFormat /*tag*/) { return {"text", "json"}; }

class Console final : public trainer::RunObserver {
 public:
  // When quiet, only warnings are shown.
  explicit Console(bool quiet, LogFormat format = LogFormat::text, Host host = {});
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { end_live_line(); }

  // Adds to what `poll` does.
  void on_poll(std::function<void()> check) { checks_.push_back(std::move(check)); }
  // Removes the live line, so that other output may follow.
  void end_live_line();
  // On standard output.
  void print(const std::string& text);
  // A line that stays, also on a terminal.
  void say(const std::string& line);
  void error(const std::string& line);
  [[nodiscard]] const trainer::Progress& latest() const { return latest_; }
  [[nodiscard]] int64_t passes() const { return passes_; }
  // By Ctrl-C, or by the host.
  [[nodiscard]] bool is_cancelled() const;

  void poll() override;
  void log(const std::string& line) override;
  void warn(const std::string& line) override;
  void waiting(int64_t producers, int64_t wanted) override;
  void hashing(double fraction) override;
  void indexing(double fraction) override;
  void progress(const trainer::Progress& progress) override;
  void pass_done(const trainer::Progress& progress) override;

 private:
  void write(Channel level, const std::string& message, const trainer::Progress* pass = nullptr);
  bool is_due();
  void show(const std::string& status);

  bool quiet_;
  LogFormat format_;
  Host host_;
  bool is_stopped_by_host_ = false;
  bool live_;
  bool has_live_line_ = false;
  Seconds next_status_;
  std::vector<std::function<void()>> checks_;
  trainer::Progress latest_;
  int64_t passes_ = 0;
};

}  // namespace glmfeed::cli
