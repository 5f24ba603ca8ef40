// The XML in which S3 lists keys and explains errors. No other file includes the parser.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glmfeed::producer {

// One page of an answer to ListObjectsV2.
struct S3Page {
  // Returns nothing if the text is not such a page.
  static std::optional<S3Page> parse(std::string_view xml);

  std::vector<std::string> keys;  // A folder's key ends in a slash.
  std::string next_token;         // Empty on the last page.
};

// Empty if the text is not an S3 error, or lacks the field.
std::string s3_error_field(std::string_view xml, const char* name);

}  // namespace glmfeed::producer
