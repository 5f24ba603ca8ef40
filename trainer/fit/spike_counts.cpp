#include "trainer/fit/spike_counts.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {

SpikeCounts::SpikeCounts(const data::Manifest& manifest, const ModelSpec& spec)
    : manifest_(manifest),
      scorer_(Family::poisson, std::vector<Coding>(count_targets(manifest))),
      source_fires_(manifest.feature_names.size()),
      target_fires_(count_targets(manifest)) {
  if (spec.alpha > 0) return;
  seen_at_spike_.resize(target_fires_.size(),
                        std::vector<bool>(source_fires_.size() * manifest.basis.functions));
}

void SpikeCounts::note_features_at_spikes(const design::BlockView& block) {
  const data::Basis& basis = manifest_.basis;
  const data::Tensor& x = *block.x;
  for (int64_t i = block.y->row_start(0); i < block.y->value_count(); ++i) {
    const int64_t row = block.y->offsets.as<int64_t>()[i];
    std::vector<bool>& seen = seen_at_spike_[block.y->indices.as<int32_t>()[i]];
    for (int64_t e = x.row_start(row - basis.lags), end = x.row_start(row); e < end; ++e) {
      const double* functions = basis.at_lag(row - x.offsets.as<int64_t>()[e]);
      for (int64_t k = 0; k < basis.functions; ++k) {
        if (functions[k] != 0) seen[x.indices.as<int32_t>()[e] * basis.functions + k] = true;
      }
    }
  }
}

std::optional<std::string> SpikeCounts::separation(const std::vector<Output>& outputs) const {
  if (seen_at_spike_.empty() || manifest_.target_names.empty()) return std::nullopt;
  const data::Basis& basis = manifest_.basis;
  std::vector<bool> is_ever_positive(basis.functions);
  for (size_t i = 0; i < basis.values.size(); ++i) {
    if (basis.values[i] > 0) is_ever_positive[i % basis.functions] = true;
  }
  std::vector<std::string> pairs;
  for (const Output& output : outputs) {
    const std::vector<bool>& seen = seen_at_spike_[output.target];
    for (int64_t j = 0; j < std::ssize(seen); ++j) {
      const int64_t source = j / basis.functions;
      if (seen[j] || !source_fires_[source] || !is_ever_positive[j % basis.functions] ||
          !output.allows(j)) {
        continue;
      }
      pairs.push_back(fmt::format("{} after {}", manifest_.target_names[output.target],
                                  manifest_.feature_names[source]));
      break;
    }
  }
  if (pairs.empty()) return std::nullopt;
  return fmt::format(
      "{} of {} units never fire at some lags after another ({}), so their coefficients will "
      "fall without end; set [[alpha]], for example to 1e-6",
      pairs.size(), outputs.size(),
      some_of(std::ssize(pairs), 3, [&](int64_t i) { return pairs[i]; }));
}

void SpikeCounts::add(const data::Batch& batch) {
  scorer_.add(batch);
  for (const data::Block& block : batch.blocks) {
    const design::BlockView view(batch.schema, block);
    if (!seen_at_spike_.empty()) note_features_at_spikes(view);
    data::for_each_stored(*view.x,
                          [&](int64_t unit, double /*count*/) { source_fires_[unit] = true; });
    data::for_each_stored(*view.y,
                          [&](int64_t unit, double /*count*/) { target_fires_[unit] = true; });
  }
}

std::optional<std::string> SpikeCounts::silence() const {
  std::vector<std::string> silent;
  const auto collect = [&](const std::vector<std::string>& ids, const std::vector<bool>& fires) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!fires[i] && std::ranges::count(silent, ids[i]) == 0) silent.push_back(ids[i]);
    }
  };
  collect(manifest_.feature_names, source_fires_);
  collect(manifest_.target_names, target_fires_);
  if (silent.empty()) return std::nullopt;
  return fmt::format(
      "{} no spike in any row, and will be no output: {}",
      silent.size() == 1 ? "1 unit has" : fmt::format("{} units have", silent.size()),
      some_of(std::ssize(silent), 200, [&](int64_t i) { return silent[i]; }));
}

}  // namespace glmfeed::trainer
