#include "producer/storage/s3_documents.hpp"

#include <algorithm>
#include <pugixml.hpp>

#include "producer/storage/url.hpp"

namespace glmfeed::producer {

std::optional<S3Page> S3Page::parse(std::string_view xml) {
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size())) return std::nullopt;
  const pugi::xml_node result = document.child("ListBucketResult");
  if (!result) return std::nullopt;
  S3Page page;
  const bool is_encoded = std::string_view(result.child_value("EncodingType")) == "url";
  const auto add = [&](std::string key) {
    if (is_encoded) std::ranges::replace(key, '+', ' ');
    page.keys.push_back(is_encoded ? percent_decoded(key) : key);
  };
  for (const pugi::xml_node file : result.children("Contents")) add(file.child_value("Key"));
  for (const pugi::xml_node folder : result.children("CommonPrefixes")) {
    add(folder.child_value("Prefix"));
  }
  if (!result.child("IsTruncated").text().as_bool()) return page;
  page.next_token = result.child_value("NextContinuationToken");
  if (page.next_token.empty()) return std::nullopt;
  return page;
}

std::string s3_error_field(std::string_view xml, const char* name) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  return document.child("Error").child_value(name);
}

}  // namespace glmfeed::producer
