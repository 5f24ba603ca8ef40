// The program's commands, with the flags that they have beside the fields of their specs.
#pragma once

#include "api/specs.hpp"

namespace glmfeed::cli {

// The arguments follow the name of the program. Returns the exit code, unless it throws.
int run_program(const api::Texts& arguments);

}  // namespace glmfeed::cli
