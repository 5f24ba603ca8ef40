// Checks a producer's answer against the task that it was given.
#pragma once

#include "wire/messages.hpp"

namespace glmfeed::trainer {

// Throws unless the result is a failure, or what the task asked for.
void check_answer(const wire::Answer& answer, const wire::Task& task, const wire::Job& job);

// Such as "batch 17", for a message.
std::string task_name(const wire::Task& task);

}  // namespace glmfeed::trainer
