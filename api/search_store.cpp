#include "api/search_store.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "api/identity.hpp"
#include "api/output_file.hpp"
#include "base/field_mentions.hpp"
#include "base/units.hpp"
#include "data/data_digest.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::api {
namespace {

// How two searches differ, if they do. `check_data` compares their data.
Text difference(const trainer::Search& a, const trainer::Search& b) {
  if (const Text field = first_difference(a.flags, b.flags, Effect::search))
    return "another " + *field;
  if (a.shard.count != b.shard.count || a.size != b.size)
    return "another number of shards or trials";
  return std::nullopt;
}

void check_settings(const trainer::Search& saved, const std::string& path,
                    const trainer::Search& search) {
  Text why = difference(search, saved);
  if (saved.shard != search.shard) {
    why = fmt::format("[[shard={0}/{1}]], not {2}/{3}", saved.shard.index, saved.shard.count,
                      search.shard.index, search.shard.count);
  }
  if (why) throw input_error("{}: its search ran with {}", path, *why);
}

void check_data(const trainer::Search& saved, const std::string& path, const std::string& digest,
                const trainer::Feed& feed, Reporter& reporter) {
  const data::Manifest& manifest = feed.catalog()->manifest();
  const bool is_sampled = saved.format_version == 1;
  if (saved.data_digest != (is_sampled ? data::sampled_data_digest(manifest) : digest)) {
    throw input_error("{}: its search ran with other data than {}", path, feed.dataset().paths[0]);
  }
  if (!is_sampled || !data::has_sampled_files(manifest)) return;
  reporter.warn(
      fmt::format("{} has format 1, which knows the data only by samples; if any value has changed "
                  "since, run that search again",
                  path));
}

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

// What a search of format 1 did that makes its scores differ from today's, if anything. It may read
// the feed's targets.
Text outdated_scoring(const trainer::Search& saved, trainer::Family family, trainer::Feed& feed) {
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

// The error for a file that cannot be used. It names the path once, and omits JSON parse errors.
Error refusal(std::string_view field, const std::string& path, std::string_view why) {
  if (const std::string prefix = path + ": "; why.starts_with(prefix))
    why.remove_prefix(prefix.size());
  return input_error("{}: {}; remove it to start anew", with_value(field, path),
                     why.substr(0, why.find(": parse error")));
}

// Judges by the file's start, so that a damaged search, or one of a later format, counts too.
bool holds_search(const std::string& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return false;
  std::string start(256, ' ');
  std::ifstream(path).read(start.data(), std::ssize(start));
  std::erase_if(start, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return start.find(R"("kind":"search")") != std::string::npos;
}

// Refuses the output if it holds a search at which `check` throws.
void check_output(const std::string& output, const auto& check) {
  try {
    if (holds_search(output)) check(trainer::load_search(output));
  } catch (const Error& error) {
    throw refusal("[[output]]", output, error.what());
  }
}

std::optional<std::filesystem::file_time_type> time_of_writing(const std::string& path) {
  std::error_code absent;
  const auto time = std::filesystem::last_write_time(path, absent);
  return absent ? std::nullopt : std::optional(time);
}

}  // namespace

void check_shards(const TunePlan& plan, const std::string& digest, trainer::Feed& feed,
                  Reporter& reporter) {
  std::optional<std::string> outdated;
  std::optional<std::string> current;
  for (const std::string& path : plan.shard_paths) {
    const trainer::Search shard = trainer::load_search(path);
    check_data(shard, path, digest, feed, reporter);
    if (const auto how = outdated_scoring(shard, plan.fit.options.spec.likelihood.family, feed)) {
      outdated = fmt::format("{} has format 1, which {}", path, *how);
    } else {
      current = path;
    }
  }
  if (!outdated) return;
  if (current) {
    throw input_error("[[merge]]: {}, so its scores do not compare with those of {}; run it again",
                      *outdated, *current);
  }
  reporter.warn(*outdated + "; the choice rests on those scores until the shards are run again");
}

trainer::Search merge_shards(const std::vector<std::string>& paths) {
  trainer::Search merged;
  std::vector<std::string> owners;  // By index.
  for (const std::string& path : paths) {
    const trainer::Search shard = trainer::load_search(path);
    if (owners.empty()) {
      merged = shard;
      merged.trials.clear();
      merged.passes = 0;
      owners.resize(shard.shard.count);
    }
    if (const auto why = difference(merged, shard)) {
      throw input_error("[[merge]]: {} ran with {} than {}", path, *why, paths[0]);
    }
    const auto [index, count] = shard.shard;
    if (!owners[index].empty()) {
      throw input_error("[[merge]]: {} and {} are both shard {}/{}", owners[index], path, index,
                        count);
    }
    owners[index] = path;
    if (std::ssize(shard.trials) < shard.own_size()) {
      throw input_error(
          "[[merge]]: shard {}/{} has ended {} of its {}; run it again with [[output={}]]", index,
          count, shard.trials.size(), counted(shard.own_size(), "trial"), path);
    }
    for (const trainer::Trial& trial : shard.trials) merged.add(trial);
    merged.passes += shard.passes;
  }
  std::vector<std::string> missing;
  for (size_t index = 0; index < owners.size(); ++index) {
    if (!owners[index].empty()) continue;
    missing.push_back(fmt::format(fmt::runtime(index == 0 ? "0/{1} (or {1}/{1})" : "{}/{}"), index,
                                  owners.size()));
  }
  if (!missing.empty()) {
    throw input_error("[[merge]]: {} {} {} missing", missing.size() == 1 ? "shard" : "shards",
                      some_of(std::ssize(missing), 50, [&](int64_t i) { return missing[i]; }),
                      missing.size() == 1 ? "is" : "are");
  }
  merged.shard = {};
  return merged;
}

void protect_search(const std::string& output) {
  if (holds_search(output))
    throw refusal("[[output]]", output, "it holds the trials of a search, and no model");
}

SearchStore::SearchStore(const TunePlan& plan)
    : path_(plan.fit.spec.checkpoint.value_or(plan.fit.spec.output.value_or(""))),
      is_named_(plan.fit.spec.checkpoint.has_value()),
      family_(plan.fit.options.spec.likelihood.family) {
  const std::string output = plan.fit.spec.output.value_or("");
  if (plan.is_shard) {
    shard_output_ = output;
    check_output(output, [&](const auto& saved) { check_settings(saved, output, plan.search); });
  } else {
    protect_search(output);
  }
  if (is_named_ || path_.empty()) return;
  if (path_.starts_with("/dev/") || !plan.shard_paths.empty()) {
    path_.clear();
  } else if (!plan.is_shard) {
    path_ += ".search";
  }
}

void SearchStore::resume(trainer::Search& search, trainer::Feed& feed, Reporter& reporter) const {
  if (std::error_code unreadable; !std::filesystem::exists(path_, unreadable)) return;
  try {
    trainer::Search earlier = trainer::load_search(path_);
    check_settings(earlier, path_, search);
    check_data(earlier, path_, search.data_digest, feed, reporter);
    if (const auto how = outdated_scoring(earlier, family_, feed)) {
      reporter.warn(fmt::format("{} has format 1, which {}, so its trials run again", path_, *how));
      return;
    }
    search.trials = std::move(earlier.trials);
    search.passes = earlier.passes;
    search.folds = earlier.folds;
    reporter.log(fmt::format("resuming from {}, which has {} of {}", path_, search.trials.size(),
                             counted(search.own_size(), "trial")));
  } catch (const Error& error) {
    if (is_named_) throw refusal("[[checkpoint]]", path_, error.what());
    reporter.warn(fmt::format("{}, so this one starts anew", error.what()));
  }
}

void SearchStore::protect_shard(const trainer::Search& search, const trainer::Feed& feed,
                                Reporter& reporter) {
  const auto time = time_of_writing(shard_output_);
  if (time == shard_time_) return;
  check_output(shard_output_, [&](const trainer::Search& saved) {
    check_settings(saved, shard_output_, search);
    check_data(saved, shard_output_, search.data_digest, feed, reporter);
  });
  shard_time_ = time;
}

void SearchStore::save(const trainer::Search& search) {
  write_file(path_, trainer::to_json(search), is_named_ ? "[[checkpoint]]" : "[[output]]");
  if (path_ == shard_output_) shard_time_ = time_of_writing(path_);
}

void SearchStore::discard() const {
  std::error_code ignored;
  if (!is_named_ && !path_.empty()) std::filesystem::remove(path_, ignored);
}

}  // namespace glmfeed::api
