// Recognizes the searches of format 1 whose scores do not compare with today's.
#pragma once

#include "trainer/family/family.hpp"
#include "trainer/feed/feed.hpp"
#include "trainer/model/search.hpp"

namespace glmfeed::api {

// What the search did that makes its scores differ, if anything. It may read the feed's targets.
std::optional<std::string> outdated_scoring(const trainer::Search& saved, trainer::Family family,
                                            trainer::Feed& feed);

}  // namespace glmfeed::api
