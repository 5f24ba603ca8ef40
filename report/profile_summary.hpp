// Profiles and sweeps as text for people.
#pragma once

#include "trainer/profile/sweep.hpp"

namespace glmfeed::report {

std::string profile_summary(const trainer::ProfileResult& result);

// A sweep's table, a line at a time, and then its advice.
std::string sweep_header();
std::string sweep_line(const trainer::SweepPoint& point);
std::string sweep_advice(const trainer::SweepResult& result);
// Mentions of the fields that give a point's setting.
std::string fields_of(const trainer::SweepPoint& point);

}  // namespace glmfeed::report
