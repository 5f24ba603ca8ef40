// Results as the one JSON object that a command can print.
#pragma once

#include <string>

#include "base/field_mentions.hpp"
#include "trainer/fit/fit.hpp"
#include "trainer/predict/predict.hpp"
#include "trainer/profile/sweep.hpp"

namespace glmfeed::report {

std::string json_report(const trainer::FitResult& result, const std::string& device);
// For one shard of a search.
std::string json_report(const trainer::Search& search, const trainer::Throughput& throughput);
std::string json_report(const trainer::ProfileResult& result, const trainer::Feed& feed);
std::string json_report(const trainer::SweepResult& result, const trainer::Feed& feed,
                        const Speller& spell);
std::string json_report(const trainer::PredictResult& result, const trainer::Model& model);
std::string json_report(const data::Catalog& catalog, const Speller& spell);

}  // namespace glmfeed::report
