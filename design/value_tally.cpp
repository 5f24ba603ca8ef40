#include "design/value_tally.hpp"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/random_bits.hpp"

namespace glmfeed::design {
namespace {

constexpr uint64_t sign_bit = uint64_t{1} << 63U;

// Keys have the order of their values.
uint64_t key_of(double value) {
  const auto bits = std::bit_cast<uint64_t>(value + 0.0);
  return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
}

double value_of(uint64_t key) {
  return std::bit_cast<double>((key & sign_bit) != 0 ? key ^ sign_bit : ~key);
}

}  // namespace

void ValueTally::add(double value) {
  least_ = std::min(least_, value);
  most_ = std::max(most_, value);
  const uint64_t key = key_of(value);
  Keyed& slot = recent_[(key ^ key >> 32U) * 0x9e3779b97f4a7c15 >> 48U];
  if (slot.key != key && slot.count > 0) waiting_.push_back(std::exchange(slot, {}));
  slot = {key, slot.count + 1};
  if (waiting_.size() >= std::max<size_t>(4096, counts_.size())) merge_waiting();
}

void ValueTally::sample_waiting() {
  const auto is_left_out = [&](uint64_t key) { return random_bits(key, 0) > most_hash_; };
  const auto known = std::ssize(sample_);
  for (const Keyed own : waiting_) {
    if (!is_left_out(own.key)) sample_.push_back(own.key);
  }
  std::ranges::inplace_merge(sample_, sample_.begin() + known);
  sample_.erase(std::unique(sample_.begin(), sample_.end()), sample_.end());
  while (sample_.size() > max_bins) {
    most_hash_ /= 2;
    std::erase_if(sample_, is_left_out);
  }
}

void ValueTally::merge_waiting() {
  std::ranges::sort(waiting_, {}, &Keyed::key);
  if (keeps_sample_) sample_waiting();
  const auto known = std::ssize(counts_);
  for (const auto [key, count] : waiting_) counts_.push_back({key >> dropped_bits_, count});
  waiting_.clear();
  std::ranges::inplace_merge(counts_, counts_.begin() + known, {}, &Keyed::key);
  for (unsigned shift = 0; shift == 0 || counts_.size() > max_bins; shift = 1) {
    size_t kept = 0;
    for (Keyed own : counts_) {
      own.key >>= shift;
      if (kept > 0 && counts_[kept - 1].key == own.key) {
        counts_[kept - 1].count += own.count;
      } else {
        counts_[kept++] = own;
      }
    }
    counts_.resize(kept);
    dropped_bits_ += shift;
  }
}

void ValueTally::flush() {
  for (Keyed& slot : recent_) {
    if (slot.count > 0) waiting_.push_back(std::exchange(slot, {}));
  }
  merge_waiting();
}

std::vector<double> ValueTally::distinct() {
  flush();
  std::vector<double> all(sample_.size());
  std::ranges::transform(sample_, all.begin(), value_of);
  if (!all.empty()) std::tie(all.front(), all.back()) = std::pair{least_, most_};
  return all;
}

std::vector<ValueTally::Bin> ValueTally::bins() {
  flush();
  const uint64_t middle = (uint64_t{1} << dropped_bits_) / 2;
  std::vector<Bin> all;
  all.reserve(counts_.size());
  for (const auto [key, count] : counts_)
    all.push_back({value_of(key << dropped_bits_ | middle), count});
  if (!all.empty()) std::tie(all.front().value, all.back().value) = std::pair{least_, most_};
  return all;
}

double quantile(const std::vector<ValueTally::Bin>& bins, double probability) {
  int64_t total = 0;
  for (const ValueTally::Bin& bin : bins) total += bin.count;
  const double rank = probability * static_cast<double>(total - 1);
  int64_t end = 0;
  for (size_t i = 0; i + 1 < bins.size(); ++i) {
    const double past_last = rank - static_cast<double>((end += bins[i].count) - 1);
    if (past_last < 1) return std::lerp(bins[i].value, bins[i + 1].value, std::max(0.0, past_last));
  }
  return bins.back().value;
}

}  // namespace glmfeed::design
