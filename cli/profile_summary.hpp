// Profiles and sweeps as text for people.
#pragma once

#include "trainer/run/sweep.hpp"

namespace glmfeed {

std::string profile_summary(const ProfileResult& result);

// A sweep's table, a line at a time, and then its advice.
std::string sweep_header();
std::string sweep_line(const SweepPoint& point);
std::string sweep_advice(const SweepResult& result);
// The flags that give a point's setting.
std::string flags_of(const SweepPoint& point);

}  // namespace glmfeed
