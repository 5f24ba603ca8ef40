#include "trainer/glm/census.hpp"

#include <algorithm>

#include "wire/error.hpp"

namespace glmfeed {
namespace {

int64_t count_targets(const Manifest& manifest) {
  return manifest.schema.at(find_tensor(manifest.schema, targets_name)).columns();
}

}  // namespace

Census::Census(const Manifest& manifest)
    : manifest_(manifest),
      scorer_(Family::poisson, std::vector<Coding>(count_targets(manifest))),
      source_fires_(manifest.feature_names.size()),
      target_fires_(count_targets(manifest)) {}

void Census::add(const Batch& batch) {
  scorer_.add(batch);
  for (const Block& block : batch.blocks) {
    const BlockView view(batch.schema, block);
    for_each_stored(*view.x, [&](int64_t unit, double /*count*/) { source_fires_[unit] = true; });
    for_each_stored(*view.y, [&](int64_t unit, double /*count*/) { target_fires_[unit] = true; });
  }
}

std::optional<std::string> Census::silence() const {
  std::vector<std::string> silent;
  const auto collect = [&](const std::vector<std::string>& ids, const std::vector<bool>& fires) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!fires[i] && std::ranges::count(silent, ids[i]) == 0) silent.push_back(ids[i]);
    }
  };
  collect(manifest_.feature_names, source_fires_);
  collect(manifest_.target_names, target_fires_);
  if (silent.empty()) return std::nullopt;
  return fmt::format("{} no spike in any row, and will be no output: {}",
                     silent.size() == 1 ? "1 unit has" : fmt::format("{} units have", silent.size()),
                     some_of(std::ssize(silent), 200, [&](int64_t i) { return silent[i]; }));
}

}  // namespace glmfeed
