// Hands producers the trainer's back ends.
#pragma once

#include "wire/query_handler.hpp"

namespace glmfeed::api {

wire::MakeQueryHandler back_end_query_handler();

}  // namespace glmfeed::api
