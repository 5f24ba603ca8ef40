// Session::profile: the rate of the feed alone, at one setting or over a sweep of many.
#include <algorithm>

#include "api/field_table.hpp"
#include "api/open_feed.hpp"
#include "api/spelling.hpp"
#include "base/machine.hpp"
#include "report/json_report.hpp"
#include "report/profile_summary.hpp"
#include "report/summary.hpp"

namespace glmfeed::api {
namespace {

// A field that has one value fixes its axis, except `producers`, which is the most to try. The spec
// is changed to start enough producers.
std::optional<trainer::SweepGrid> plan_sweep(ProfileSpec& spec) {
  trainer::SweepGrid grid{spec.sweep_producers, spec.sweep_batch_rows, spec.sweep_batch_bytes,
                          spec.sweep_prefetch};
  const bool has_axes = !(grid.producers.empty() && grid.batch_rows.empty() &&
                          grid.batch_bytes.empty() && grid.prefetch.empty());
  if (!spec.sweep && !has_axes) return std::nullopt;
  if (!grid.batch_rows.empty() && !grid.batch_bytes.empty())
    throw input_error("[[sweep_batch_rows]] excludes [[sweep_batch_bytes]]");
  const auto fix = [](Counts& axis, Count value) {
    if (axis.empty() && value) axis = {*value};
  };
  if (grid.batch_bytes.empty()) fix(grid.batch_rows, spec.batch_rows);
  fix(grid.batch_bytes, spec.batch_bytes);
  fix(grid.prefetch, std::exchange(spec.prefetch, std::nullopt));
  const int64_t most = grid.producers.empty() ? 0 : std::ranges::max(grid.producers);
  if (spec.listen) {
    spec.min_producers = std::max(spec.min_producers.value(), most);
    return grid;
  }
  if (most > 0) spec.producers = most;
  if (spec.producers.value_or(0) == 0) spec.producers = std::max<int64_t>(4, usable_cores());
  if (!spec.threads) spec.threads = spec.producers;  // One each.
  return grid;
}

Report run_profile(const Session& session, ProfileSpec spec) {
  const data::Shuffling shuffle = spec.shuffle ? data::Shuffling::rows : data::Shuffling::none;
  const data::PatchOptions patches = patches_of(spec, spec, shuffle);
  FeedPlan plan{dataset_of(spec, !patches.is_implied || spec.shuffle)};
  plan.dataset.patches = patches;
  plan.delay = spec.delay.value();
  const std::optional<trainer::SweepGrid> grid = plan_sweep(spec);
  if (plan.delay > 0 && spec.producers.value_or(0) == 0)
    throw input_error("[[delay]] needs [[producers]]; with [[listen]], give it to glmfeed produce");
  const std::unique_ptr<AtomicFile> output = open_output(spec.output);
  OpenFeed open(session, spec, plan);
  if (spec.output) open.protect_inputs_from(*spec.output);
  trainer::Feed& feed = open.feed();
  check_patch_memory(spec, feed.catalog()->manifest());
  Reporter& reporter = open.reporter();
  reporter.log(report::data_summary(*feed.catalog()));

  Report report;
  const auto show = [&](const std::string& text) {
    const std::string own = reporter.spelled(text);
    report.text += own;
    if (session.observer().wants_tables()) session.observer().table(own);
  };
  trainer::ProfileOptions options{spec.passes, spec.seconds, spec.step_time.value()};
  if (feed.catalog()->manifest().cube || spec.shuffle)
    options.stream = {.shuffle = shuffle, .threads = threads_of(spec)};
  if (grid) {
    show(report::sweep_header());
    const trainer::SweepResult result =
        trainer::sweep(feed, *grid, options, reporter,
                       [&](const trainer::SweepPoint& point) { show(report::sweep_line(point)); });
    show(report::sweep_advice(result));
    report.json = report::json_report(result, feed, speller(Spelling::flags));
  } else {
    const trainer::ProfileResult result = trainer::profile(feed, options, reporter);
    show(report::profile_summary(result));
    report.json = report::json_report(result, feed);
  }
  open.warn_of_absent_chunks();
  if (output) {
    output->write(report.json);
    output->commit();
  }
  return report;
}

}  // namespace

Report Session::profile(const ProfileSpec& spec) const {
  return with_public_errors(options_.spelling, [&] { return run_profile(*this, completed(spec)); });
}

}  // namespace glmfeed::api
