// Finds the `index:value` entries of a LIBSVM line by their colons, with few branches to
// mispredict.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "data/manifest.hpp"
#include "producer/formats/text/swar.hpp"

namespace glmfeed::producer {

class ColonFinder {
 public:
  // The result lasts until the next call.
  std::span<const char* const> find(std::string_view line) {
    constexpr int usual_colons = 5;  // In 64 bytes.
    size_t count = 0;
    size_t at = 0;
    for (; at + 64 <= line.size(); at += 64) {
      const char** const found = room_after(count);
      uint64_t marks = swar::equal_bits(&line[at], ':');
      const auto take = [&] {
        found[count] = &line[at] + std::countr_zero(marks | uint64_t{1} << 63U);
        count += marks != 0 ? 1 : 0;
        marks &= marks - 1;
      };
      for (int i = 0; i < usual_colons; ++i) take();
      while (marks != 0) take();
    }
    const char** const found = room_after(count);
    for (; at < line.size(); ++at) {
      found[count] = &line[at];
      count += line[at] == ':' ? 1 : 0;
    }
    return {found, count};
  }

 private:
  const char** room_after(size_t count) {
    if (colons_.size() <= count + 64) colons_.resize(2 * (count + 64));
    return colons_.data();
  }

  std::vector<const char*> colons_;
};

struct EntryIndex {
  const char* first;  // Its first digit, or the colon if it has none.
  int64_t value;      // A long one saturates at the limit on columns.
};

// The digits that end at `colon`, in a line that starts at `begin`.
[[gnu::always_inline]] inline EntryIndex index_before(const char* colon, const char* begin) {
  if (colon - begin >= 8) {
    const uint64_t word = swar::load(colon - 8);
    const unsigned others = std::bit_width(swar::non_digits(word));  // In bits.
    if (others > 0 && others < 64) {
      return {colon - 8 + others / 8,
              static_cast<int64_t>(swar::value_of(word >> others << others))};
    }
  }
  EntryIndex index{colon, 0};
  while (index.first != begin && index.first[-1] >= '0' && index.first[-1] <= '9') --index.first;
  for (const char* at = index.first; at != colon; ++at)
    index.value = std::min(index.value * 10 + (*at - '0'), data::max_columns);
  return index;
}

}  // namespace glmfeed::producer
