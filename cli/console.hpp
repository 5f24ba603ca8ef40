// Progress on standard error: one live line on a terminal, and plain log lines elsewhere.
#pragma once

#include <string>

#include "api/glmfeed.hpp"
#include "base/clock.hpp"

namespace glmfeed::cli {

// Writes to standard output, and throws if that fails.
void print(const std::string& text);

class Console : public api::Observer {
 public:
  explicit Console(bool logs_json = false, bool prints_tables = false);

  void error(const std::string& line) { write("error", line); }

  api::StopRequest stop_wanted() override;
  void warn(const std::string& line) override { write("warning", line); }
  void log(const std::string& line) override { write("info", line); }
  void pass_done(const api::Pass& pass) override;
  bool wants_status() override;
  void status(const std::string& line) override;
  bool wants_tables() override { return prints_tables_; }
  void table(const std::string& text) override;

 private:
  void write(std::string_view level, const std::string& line, const api::Pass* pass = nullptr);
  void end_live_line();

  bool logs_json_;
  bool prints_tables_;
  bool live_;
  bool has_live_line_ = false;
  Seconds next_status_;
};

}  // namespace glmfeed::cli
