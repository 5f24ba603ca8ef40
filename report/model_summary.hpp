// What the terminal shows of a model and its scores.
#pragma once

#include "report/text_table.hpp"
#include "trainer/fit/fit.hpp"
#include "trainer/predict/predict.hpp"

namespace glmfeed::report {

std::vector<std::string> warnings_before_fit(const trainer::FitOptions& options,
                                             const data::Manifest& manifest);
std::vector<std::string> warnings_after_fit(const trainer::FitResult& result,
                                            const trainer::FitOptions& options);

// The coefficients with any standard errors, or for spikes a row for each unit.
std::string model_summary(const trainer::Model& model);
std::string score_table(const trainer::PredictResult& result, const trainer::Model& model);

// A header, then a row for the intercept and for each of these features of one output.
TextTable coefficient_rows(const trainer::Model& model, int64_t output,
                           std::span<const int64_t> features);
TextTable smooth_rows(const trainer::Model& model, int64_t output);
Figures fit_figures(const trainer::Model& model, int64_t target);

}  // namespace glmfeed::report
