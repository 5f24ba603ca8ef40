// Maps a level's text to its code. It runs for every categorical cell, so it is a flat hash table.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed::data {

// Text of up to 16 bytes, padded with zeros, which saves a string comparison. Of longer text, a
// hash.
struct LevelKey {
  static constexpr size_t most_bytes = 16;
  static_assert(std::endian::native == std::endian::little);

  static LevelKey of(std::string_view text) {
    const auto size = static_cast<uint32_t>(text.size());
    if (text.size() > most_bytes) return {std::hash<std::string_view>()(text), 0, most_bytes + 1};
    if (size > 8)
      return {load<uint64_t>(text, 0), load<uint64_t>(text, size - 8) >> (128 - 8 * size), size};
    // Loads that overlap put the same bytes in the same places.
    if (size >= 4)
      return {load<uint32_t>(text, 0) | load<uint32_t>(text, size - 4) << (8 * size - 32), 0, size};
    if (size >= 2)
      return {load<uint16_t>(text, 0) | load<uint16_t>(text, size - 2) << (8 * size - 16), 0, size};
    return {size == 0 ? 0 : load<uint8_t>(text, 0), 0, size};
  }
  // The same, for text in memory that can be read up to `readable`. Short levels of mixed lengths
  // then cost no mispredicted branch.
  static LevelKey of(std::string_view text, const char* readable) {
    if (text.size() >= 8 || readable - text.begin() < 8) return of(text);
    return {load<uint64_t>(text, 0) & ~(~uint64_t{0} << 8 * text.size()), 0,
            static_cast<uint32_t>(text.size())};
  }

  // No defaults, since a parser makes an array of keys for each row.
  uint64_t first;
  uint64_t last;
  uint32_t size;

 private:
  template <class Word>
  static uint64_t load(std::string_view text, size_t at) {
    Word word = 0;
    std::memcpy(&word, text.begin() + at, sizeof(Word));
    return word;
  }
};

class LevelTable {
 public:
  [[nodiscard]] const std::vector<std::string>& levels() const { return levels_; }
  // Whether a search is likely to miss the cache, so that `prefetch` pays.
  [[nodiscard]] bool is_large() const { return slots_.size() > small_slots; }
  void prefetch(const LevelKey& key) const { __builtin_prefetch(&slots_[home_of(key)]); }

  // The position of `text` among the levels, or -1.
  [[nodiscard]] int32_t find(std::string_view text) const { return find(text, LevelKey::of(text)); }
  [[nodiscard]] int32_t find(std::string_view text, const LevelKey& key) const {
    for (size_t at = home_of(key);; at = (at + 1) & mask_) {
      const Slot& slot = slots_[at];
      const bool is_same =
          ((slot.first ^ key.first) | (slot.last ^ key.last) | (slot.size ^ key.size)) == 0;
      if (slot.code < 0 ||
          (is_same && (key.size <= LevelKey::most_bytes || levels_[slot.code] == text))) {
        return slot.code;
      }
    }
  }

  // `text` must not be in the table yet. Returns its position.
  int32_t add(std::string_view text) {
    const auto code = static_cast<int32_t>(levels_.size());
    levels_.emplace_back(text);
    // A collision costs a mispredicted branch, so a table that fits the cache is kept nearly empty.
    if ((slots_.size() < small_slots ? 16 : 3) * levels_.size() > slots_.size()) grow();
    const LevelKey key = LevelKey::of(text);
    place({key.first, key.last, key.size, code});
    return code;
  }

 private:
  static constexpr size_t small_slots = 8192;
  struct Slot {
    uint64_t first = 0;
    uint64_t last = 0;
    uint32_t size = 0;
    int32_t code = -1;
  };

  [[nodiscard]] size_t home_of(const LevelKey& key) const {
    const uint64_t mixed = (key.first + key.size) * 0xff51afd7ed558ccdU + key.last;
    return ((mixed ^ mixed >> 32U) * 0x9e3779b97f4a7c15U >> 36U) & mask_;
  }

  void place(const Slot& slot) {
    size_t at = home_of({slot.first, slot.last, slot.size});
    while (slots_[at].code >= 0) at = (at + 1) & mask_;
    slots_[at] = slot;
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    slots_.swap(old);
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.code >= 0) place(slot);
    }
  }

  std::vector<std::string> levels_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  size_t mask_ = slots_.size() - 1;
};

}  // namespace glmfeed::data
