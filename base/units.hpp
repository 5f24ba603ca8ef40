// Sizes, durations and counts, as people write and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace glmfeed {

// "8MiB", "1.5GB", "512Mi" or plain bytes. KiB, Ki and K are powers of 1024; kB is 1000.
std::optional<int64_t> parse_size(std::string_view text);
// "0.1ms", "2s", "5min", "1h" or plain seconds.
std::optional<Seconds> parse_duration(std::string_view text);
// "1000" or "1e6".
std::optional<int64_t> parse_count(std::string_view text);
// Any finite number.
std::optional<double> parse_real(std::string_view text);

std::string format_size(int64_t bytes);
std::string format_duration(Seconds time);
std::string format_count(int64_t count);     // With thousands separators.
std::string format_rate(double per_second);  // With k, M or G.
// "1 batch", "2 batches". The plural defaults to the singular plus "s".
std::string counted(int64_t count, std::string_view singular, std::string_view plural = {});

}  // namespace glmfeed
