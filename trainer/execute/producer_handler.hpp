// A producer's side of the remote executor: answers a query over one batch.
#pragma once

#include "trainer/query/evaluator.hpp"
#include "wire/query_handler.hpp"

namespace glmfeed::trainer {

// Makes a back end for the device that the trainer names. It must work on its caller's thread.
using EvaluatorFor = std::function<std::unique_ptr<Evaluator>(const std::string& device, Likelihood,
                                                              const data::Manifest&)>;

wire::MakeQueryHandler query_handler_with(const EvaluatorFor& evaluator_for);

}  // namespace glmfeed::trainer
