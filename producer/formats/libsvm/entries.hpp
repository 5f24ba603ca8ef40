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

// The 8 bytes before `colon`, with zeros in place of all before its index. The result is 0 if the
// index has no digits or over 7, or if the line, which starts at `begin`, has fewer bytes.
[[gnu::always_inline]] inline uint64_t short_index_before(const char* colon, const char* begin) {
  if (colon - begin < 8) return 0;
  const uint64_t word = swar::load(colon - 8);
  const unsigned digits = swar::first_of(__builtin_bswap64(swar::non_digits(word)));
  return digits < 8 ? word & ~(~uint64_t{0} >> 8 * digits) : 0;
}

struct EntryIndex {
  const char* first;  // Its first digit, or the colon if it has none.
  int64_t value;      // A long one saturates at the limit on columns.
};

// The digits that end at `colon`, in a line that starts at `begin`.
[[gnu::always_inline]] inline EntryIndex index_before(const char* colon, const char* begin) {
  if (const uint64_t digits = short_index_before(colon, begin); digits != 0)
    return {colon - 8 + swar::first_of(digits), static_cast<int64_t>(swar::value_of(digits))};
  EntryIndex index{colon, 0};
  while (index.first != begin && index.first[-1] >= '0' && index.first[-1] <= '9') --index.first;
  for (const char* at = index.first; at != colon; ++at)
    index.value = std::min(index.value * 10 + (*at - '0'), data::max_columns);
  return index;
}

}  // namespace glmfeed::producer
