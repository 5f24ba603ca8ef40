#include "trainer/run/profile.hpp"

#include <algorithm>
#include <cmath>

#include "trainer/run/meter.hpp"

namespace glmfeed {

ProfileResult profile(Feed& feed, const ProfileOptions& options, RunObserver& observer) {
  const int64_t pass_rows = feed.catalog()->rows();
  if (pass_rows == 0) {
    throw input_error("{}: there are no rows", feed.catalog()->manifest().files[0].path);
  }
  const int64_t passes = options.passes.value_or(options.seconds ? max_count : 1);
  const StageTimes before = feed.stats().held_by;
  const Seconds start = now();
  Meter meter(pass_rows);
  int64_t batches = 0;
  int64_t bytes = 0;
  // One sweep for all passes, so that the pipeline never drains between them.
  feed.sweep(all_batches(feed.catalog(), passes),
             [&](const std::shared_ptr<const Batch>& batch, bool fresh) {
               meter.add(*batch, fresh);
               ++batches;
               bytes += batch->bytes();
               Progress progress = meter.measure({}, static_cast<double>(passes - 1));
               progress.pass = (meter.rows() - 1) / pass_rows + 1;
               progress.fraction -= static_cast<double>(progress.pass - 1);
               const Seconds left = options.seconds ? start + *options.seconds - now() : INFINITY;
               progress.time_left = std::min(left, progress.time_left.value_or(left));
               observer.progress(progress);
               return left > 0;
             });
  Throughput throughput = Throughput::since(start, feed);
  // What was prefetched past the end is left out, so that rows and bytes agree.
  throughput.feed.batches = batches;
  throughput.feed.bytes = bytes;
  for (const Stage stage : {Stage::producers, Stage::link, Stage::solver}) {
    throughput.feed.held_by[stage] = std::max(0.0, throughput.feed.held_by[stage] - before[stage]);
  }
  return {meter.rows(), static_cast<double>(meter.rows()) / static_cast<double>(pass_rows),
          throughput};
}

}  // namespace glmfeed
