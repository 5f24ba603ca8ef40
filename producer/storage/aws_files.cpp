#include "producer/storage/aws_files.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "base/text_decoder.hpp"
#include "base/whole_file.hpp"

namespace glmfeed::producer {
namespace {

constexpr uintmax_t most_settings_mebibytes = 4;

// The name in a line such as `[lab]`, `[profile lab]` or `[services "my lab"]`. Only the word
// `profile` is left out.
std::string ini_section_name(std::string_view line) {
  const std::string_view title = trim(line.substr(1, line.find(']') - 1));
  const std::string_view kind = title.substr(0, title.find_first_of(" \t"));
  if (kind == title || (kind != "profile" && kind != "services")) return std::string(title);
  std::string_view name = trim(title.substr(kind.size()));
  if (name.size() > 1 && name.front() == name.back() && (name[0] == '"' || name[0] == '\'')) {
    name = name.substr(1, name.size() - 2);
  }
  return (kind == "services" ? "services " : "") + std::string(name);
}

// Takes the lines of one section in turn.
class IniSection {
 public:
  explicit IniSection(AwsProfile& entries) : entries_(&entries) {}

  // Returns false if the line is neither an entry nor the rest of one.
  bool add(std::string_view line, size_t indent) {
    const size_t mark = line.find_first_of("=:");
    const std::string key = lower_case(trim(line.substr(0, mark)));
    const bool is_entry = mark != std::string_view::npos && !key.empty();
    const bool is_deeper = !last_key_.empty() && indent > last_indent_;
    const bool is_plain =
        key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
    if (is_deeper && !(is_entry && is_plain)) {
      std::string& value = (*entries_)[last_key_];
      value += fmt::format("{}{}", value.empty() ? "" : " ", line);
      return true;
    }
    if (!is_entry) return false;
    // An entry without a value heads the indented ones below it.
    const bool is_nested = is_deeper && (*entries_)[last_key_].empty();
    (*entries_)[is_nested ? last_key_ + "." + key : key] = trim(line.substr(mark + 1));
    if (is_nested) return true;
    last_key_ = key;
    last_indent_ = indent;
    return true;
  }

 private:
  AwsProfile* entries_;
  std::string last_key_;  // The last one that was not nested.
  size_t last_indent_ = 0;
};

}  // namespace

std::string from_environment(std::initializer_list<const char*> names, std::string fallback) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

std::string read_settings_text(const std::string& path) {
  std::error_code unknown;
  if (std::filesystem::file_size(path, unknown) > (most_settings_mebibytes << 20) && !unknown) {
    throw input_error("{}: it has over {} MiB, and so is no file of settings", path,
                      most_settings_mebibytes);
  }
  std::string text = read_whole_file(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {  // As PowerShell writes.
    const std::string wide = std::exchange(text, "");
    std::string_view rest = wide;
    Decoder("UTF-16").convert(rest, text);
    if (!rest.empty()) throw input_error("{}: the UTF-16 text is damaged", path);
  }
  if (text.find('\0') != std::string::npos) {
    throw input_error("{}: it is not text; save it as UTF-8", path);
  }
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\r');
  // Lines that were copied from a web page have no-break spaces.
  for (size_t at = 0; (at = text.find("\xC2\xA0", at)) != std::string::npos;)
    text.replace(at, 2, " ");
  return text;
}

// General INI libraries discard the indentation that nests entries, and so would take a nested
// `endpoint_url` for the profile's own.
bool add_aws_profile(const std::string& path, const std::string& name, AwsProfile& profile) {
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return false;
  const std::string content = read_settings_text(path);
  std::string_view text = content;
  bool is_found = false;
  bool has_heading = false;
  std::optional<IniSection> wanted;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view whole_line = take_line(text);
    const std::string_view line = trim(whole_line);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    // No message quotes a line, which may hold a key.
    if (line.starts_with('[')) {
      wanted = ini_section_name(line) == name ? std::optional(IniSection(profile)) : std::nullopt;
      is_found = is_found || wanted;
      has_heading = true;
    } else if (!has_heading) {
      throw input_error("{}:{}: a heading such as [default] must come first", path, number);
    } else if (wanted && !wanted->add(line, line.data() - whole_line.data())) {
      throw input_error("{}:{}: the line is not of the form name = value", path, number);
    }
  }
  return is_found;
}

AwsFiles AwsFiles::from_variables() {
  const auto path = [](const char* variable, const char* usual) {
    const std::string given = from_environment({variable}, usual);
    return given.starts_with("~/") ? from_environment({"HOME"}) + given.substr(1) : given;
  };
  return {path("AWS_CONFIG_FILE", "~/.aws/config"),
          path("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
          from_environment({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default")};
}

AwsProfile AwsFiles::profile(const std::string& name, const std::string& named_by) const {
  AwsProfile entries;
  const bool has_config = add_aws_profile(config, name, entries);
  const bool has_keys = add_aws_profile(credentials, name, entries);
  if (!has_config && !has_keys && name != "default") {
    throw input_error("{}: neither {} nor {} has a profile {}", named_by, credentials, config,
                      in_quotes(name));
  }
  return entries;
}

}  // namespace glmfeed::producer
