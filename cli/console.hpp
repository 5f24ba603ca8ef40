// Progress on standard error: one live line on a terminal, and plain log lines elsewhere.
#pragma once

#include <functional>
#include <string>

#include "trainer/run/observer.hpp"

namespace glmfeed {

// Writes to standard output, and throws if that fails.
void print(const std::string& text);

class Console final : public RunObserver {
 public:
  // When quiet, only warnings are shown.
  explicit Console(bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override { end_live_line(); }

  // Adds to what `poll` does.
  void on_poll(std::function<void()> check) { check_ = std::move(check); }
  // Removes the live line, so that other output may follow.
  void end_live_line();
  // A line that stays, also on a terminal.
  void say(const std::string& line);

  void poll() override;
  void log(const std::string& line) override;
  void warn(const std::string& line) override;
  void waiting(int64_t producers, int64_t wanted) override;
  void indexing(double fraction) override;
  void progress(const Progress& progress) override;
  void pass_done(const Progress& progress) override;

 private:
  bool is_due();
  void show(const std::string& status);

  bool quiet_;
  bool live_;
  bool has_live_line_ = false;
  Seconds next_status_;
  std::function<void()> check_;
};

}  // namespace glmfeed
