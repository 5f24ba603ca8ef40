// Maps a level's text to its code. It runs for every categorical cell, so it is a flat hash table.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed::producer {

class LevelTable {
 public:
  [[nodiscard]] const std::vector<std::string>& levels() const { return levels_; }

  // The position of `text` among the levels, or -1.
  [[nodiscard]] int32_t find(std::string_view text) const { return slots_[slot_of(text)].code; }

  // `text` must not be in the table yet. Returns its position.
  int32_t add(std::string_view text) {
    levels_.emplace_back(text);
    // A collision costs a mispredicted branch, so a table that fits the cache is kept nearly empty.
    const bool grows = (slots_.size() < 4096 ? 16 : 2) * levels_.size() > slots_.size();
    if (grows) slots_.assign(2 * slots_.size(), {});
    for (size_t code = grows ? 0 : levels_.size() - 1; code < levels_.size(); ++code) {
      slots_[slot_of(levels_[code])] = {key_of(levels_[code]), static_cast<int32_t>(code)};
    }
    return static_cast<int32_t>(levels_.size() - 1);
  }

 private:
  // Text of up to 16 bytes fits in its key, which saves a string comparison.
  struct Key {
    uint64_t first = 0;
    uint64_t last = 0;
    uint32_t size = 0;
  };
  struct Slot {
    Key key;
    int32_t code = -1;
  };
  static constexpr size_t key_bytes = 16;

  template <class Word>
  static Key ends_of(std::string_view text) {
    Word first = 0;
    Word last = 0;
    std::memcpy(&first, text.data(), sizeof(Word));
    std::memcpy(&last, text.data() + text.size() - sizeof(Word), sizeof(Word));
    return {first, last, static_cast<uint32_t>(text.size())};
  }

  static Key key_of(std::string_view text) {
    if (text.size() > key_bytes) return {std::hash<std::string_view>()(text), 0, key_bytes + 1};
    if (text.size() >= 8) return ends_of<uint64_t>(text);
    if (text.size() >= 4) return ends_of<uint32_t>(text);
    if (text.size() >= 2) return ends_of<uint16_t>(text);
    return text.empty() ? Key{} : ends_of<uint8_t>(text);
  }

  [[nodiscard]] size_t slot_of(std::string_view text) const {
    const Key key = key_of(text);
    const uint64_t mixed = (key.first + key.size) * 0xff51afd7ed558ccdU + key.last;
    for (size_t at = (mixed ^ mixed >> 32U) * 0x9e3779b97f4a7c15U >> 40U;; ++at) {
      const Slot& slot = slots_[at &= slots_.size() - 1];
      const bool is_same = ((slot.key.first ^ key.first) | (slot.key.last ^ key.last) |
                            (slot.key.size ^ key.size)) == 0;
      if (slot.code < 0 || (is_same && (text.size() <= key_bytes || levels_[slot.code] == text)))
        return at;
    }
  }

  std::vector<std::string> levels_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

}  // namespace glmfeed::producer
