#include "api/reporter.hpp"

#include "api/spelling.hpp"
#include "base/units.hpp"

namespace glmfeed::api {
namespace {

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

std::string Reporter::spelled(std::string_view message) const {
  return api::spelled(message, spelling_);
}

void Reporter::throw_if_stopped() {
  stop_ = observer_.stop_wanted();
  if (stop_ != StopRequest::no) throw Cancelled();
}

void Reporter::poll() {
  throw_if_stopped();
  if (check_) check_();
}

void Reporter::log(const std::string& line) {
  if (!quiet_) observer_.log(spelled(line));
}

void Reporter::show_status(const std::string& line) {
  has_status_ = true;
  observer_.status(line);
}

void Reporter::clear_status() {
  if (std::exchange(has_status_, false)) observer_.status("");
}

void Reporter::waiting(int64_t producers, int64_t wanted) {
  if (wants_status())
    show_status(fmt::format("waiting for producers: {} of {}", producers, wanted));
}

void Reporter::hashing(double fraction) {
  if (wants_status()) show_status(fmt::format("hashing the data {:3.0f}%", 100 * fraction));
}

void Reporter::indexing(double fraction) {
  if (wants_status()) show_status(fmt::format("indexing {:3.0f}%", 100 * fraction));
}

void Reporter::progress(const trainer::Progress& progress) {
  latest_ = progress;
  if (!wants_status()) return;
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
  show_status(status);
}

void Reporter::pass_done(const trainer::Progress& progress) {
  latest_ = progress;
  ++passes_;
  if (quiet_) return;
  observer_.pass_done({progress.pass, progress.objective, progress.relative_gap,
                       progress.rows_per_second, progress.scores.has_value(), pass_line(progress)});
}

}  // namespace glmfeed::api
