// Turns what the trainer reports into lines for the caller's observer, with their fields spelled.
#pragma once

#include <functional>

#include "api/glmfeed.hpp"
#include "trainer/execute/observer.hpp"

namespace glmfeed::api {

class Reporter final : public trainer::RunObserver {
 public:
  // When quiet, only warnings are passed on.
  Reporter(const Session& session, bool quiet)
      : observer_(session.observer()), spelling_(session.options().spelling), quiet_(quiet) {}
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter() override { clear_status(); }

  // What `poll` does besides asking whether to stop.
  void on_poll(std::function<void()> check) { check_ = std::move(check); }
  void throw_if_stopped();
  void clear_status();
  [[nodiscard]] std::string spelled(std::string_view message) const;
  [[nodiscard]] const trainer::Progress& latest() const { return latest_; }
  [[nodiscard]] int64_t passes() const { return passes_; }
  [[nodiscard]] bool is_cancelled() const { return stop_ == StopRequest::cancel; }

  void poll() override;
  void log(const std::string& line) override;
  void warn(const std::string& line) override { observer_.warn(spelled(line)); }
  void waiting(int64_t producers, int64_t wanted) override;
  void hashing(double fraction) override;
  void indexing(double fraction) override;
  void progress(const trainer::Progress& progress) override;
  void pass_done(const trainer::Progress& progress) override;

 private:
  bool wants_status() { return !quiet_ && observer_.wants_status(); }
  void show_status(const std::string& line);

  Observer& observer_;
  Spelling spelling_;
  bool quiet_;
  bool has_status_ = false;
  StopRequest stop_ = StopRequest::no;
  std::function<void()> check_;
  trainer::Progress latest_;
  int64_t passes_ = 0;
};

}  // namespace glmfeed::api
