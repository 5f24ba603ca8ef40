#include "api/outdated_scoring.hpp"

#include <algorithm>

#include "trainer/model/targets.hpp"

namespace glmfeed::api {
namespace {

// Whether a target has just two values, other than 0 and 1. It stops reading once none can.
bool has_two_proportions(trainer::Feed& feed) {
  std::vector<trainer::SampleStatistics::Target> targets(
      trainer::count_targets(feed.catalog()->manifest()));
  const auto is_ruled_out = [](const trainer::SampleStatistics::Target& target) {
    return target.values.size() > 2 || target.least < 0 || target.most > 1 ||
           (target.least == 0 && target.most == 1);
  };
  if (targets.empty()) return false;
  feed.sweep(trainer::all_batches(feed.catalog()), [&](const auto& batch, bool /*fresh*/) {
    for (const data::Block& block : batch->blocks) {
      data::for_each_stored(*design::BlockView(batch->schema, block).y,
                            [&](int64_t column, double y) { targets[column].add(y, 1); });
    }
    return !std::ranges::all_of(targets, is_ruled_out);
  });
  return !std::ranges::all_of(targets, is_ruled_out);
}

}  // namespace

std::optional<std::string> outdated_scoring(const trainer::Search& saved, trainer::Family family,
                                            trainer::Feed& feed) {
  if (saved.format_version > 1) return std::nullopt;
  const auto names_metric = [](const std::string& flag) { return flag.starts_with("--metric="); };
  if (saved.scored_shape && std::ranges::none_of(saved.flags, names_metric)) {
    return "compared powers by deviance, not by likelihood";
  }
  if (saved.metric >= trainer::Metric::pseudo_r2 && feed.catalog()->manifest().has_offsets()) {
    return "left the offsets out of the null model";
  }
  if (family == trainer::Family::binomial && has_two_proportions(feed)) {
    return "took two proportions for labels";
  }
  return std::nullopt;
}

}  // namespace glmfeed::api
