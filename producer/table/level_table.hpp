// Finds a cell's level. This runs for every cell of a category, so the table is flat.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed {

class LevelTable {
 public:
  [[nodiscard]] const std::vector<std::string>& levels() const { return levels_; }

  // The position of `text` among the levels, or -1.
  [[nodiscard]] int32_t find(std::string_view text) const { return slots_[slot_of(text)].code; }

  // It must be new.
  void add(std::string_view text) {
    levels_.emplace_back(text);
    const bool grows = 4 * levels_.size() > slots_.size();
    if (grows) slots_.assign(2 * slots_.size(), {});
    for (size_t code = grows ? 0 : levels_.size() - 1; code < levels_.size(); ++code) {
      slots_[slot_of(levels_[code])] = {key_of(levels_[code]), static_cast<int32_t>(code)};
    }
  }

 private:
  struct Slot {
    uint64_t key = 0;
    int32_t code = -1;
  };

  // Text of under 8 bytes is its own key, which spares comparing it.
  static uint64_t key_of(std::string_view text) {
    if (text.size() >= sizeof(uint64_t)) return std::hash<std::string_view>()(text) | 1ULL << 63U;
    uint64_t key = 1;
    for (const char character : text) key = key << 8U | static_cast<uint8_t>(character);
    return key;
  }

  [[nodiscard]] size_t slot_of(std::string_view text) const {
    const uint64_t key = key_of(text);
    for (size_t at = (key ^ key >> 29U) * 0x9e3779b97f4a7c15U >> 40U;; ++at) {
      const Slot& slot = slots_[at &= slots_.size() - 1];
      if (slot.code < 0) return at;
      if (slot.key == key && (text.size() < sizeof(key) || levels_[slot.code] == text)) return at;
    }
  }

  std::vector<std::string> levels_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

}  // namespace glmfeed
