// Gets keys from their source: a file, a program, a container's agent or STS.
#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "producer/storage/aws_keys.hpp"
#include "producer/storage/settings.hpp"

namespace glmfeed::producer {

// Makes one attempt, for which it reads every file of keys or tokens anew. It follows no redirect.
// Throws a TransientError if a retry may help. No message holds a key or a token.
AwsKeys fetch_keys(const AwsSettings& aws, const HttpSettings& http, const std::stop_token& stop);

// The `wall_time` of an ISO 8601 time, which is in UTC unless it has an offset.
std::optional<Seconds> parse_iso_time(std::string text);

}  // namespace glmfeed::producer
