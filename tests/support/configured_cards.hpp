// Configures the stand-in's cards for one test. Then it restores them and clears any sticky error.
#pragma once

#include "stand_in.hpp"

namespace glmfeed::test {

class ConfiguredCards {
 public:
  explicit ConfiguredCards(const stand_in::Settings& settings) { stand_in::configure(settings); }
  ConfiguredCards(const ConfiguredCards&) = delete;
  ConfiguredCards& operator=(const ConfiguredCards&) = delete;
  ~ConfiguredCards() { stand_in::configure({}); }
};

}  // namespace glmfeed::test
