// Gives the stand-in's cards so much memory for one test, and then clears any sticky error.
#pragma once

#include "stand_in.hpp"

namespace glmfeed::test {

class SmallCard {
 public:
  explicit SmallCard(int64_t bytes) { stand_in::configure({.memory_bytes = bytes}); }
  SmallCard(const SmallCard&) = delete;
  SmallCard& operator=(const SmallCard&) = delete;
  ~SmallCard() { stand_in::configure({}); }
};

}  // namespace glmfeed::test
