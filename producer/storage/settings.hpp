// Settings for object storage, from the environment and AWS's config and credentials files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "producer/storage/url.hpp"

namespace glmfeed::producer {

struct HttpSettings {
  static HttpSettings load();

  int64_t attempts = 8;  // The waits between them add up to at most 13 s.
  int64_t stall_seconds = 30;
  std::string ca_file;  // If empty, the system's CA certificates are used.
};

// A profile's entries by their keys in lower case. A nested key is spelt as `s3.endpoint_url`.
using AwsProfile = std::map<std::string, std::string>;

// Adds the entries of a profile in one of AWS's INI files, and returns whether the file has it.
bool add_aws_profile(const std::string& path, const std::string& name, AwsProfile& profile);

struct AwsCredentials {
  std::string key_id;
  std::string secret;
  std::string token;
};

struct AwsSettings {
  // Contacts no service and runs no program. Throws if the settings are incomplete.
  static AwsSettings load();

  // The HTTP URL of an S3 object, or of its bucket if the path is empty.
  [[nodiscard]] Url address(const Url& object, const std::string& bucket_region) const;

  std::optional<AwsCredentials> credentials;
  std::string region = "us-east-1";
  std::optional<Url> endpoint;  // Empty for AWS itself.
  std::string ca_file;
};

// A region becomes part of a host name, so it must be checked to be one plain label.
bool is_region(std::string_view text);

}  // namespace glmfeed::producer
