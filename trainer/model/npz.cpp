#include "trainer/model/npz.hpp"

#include <isa-l/crc.h>

#include "base/error.hpp"
#include "data/npy_header.hpp"

namespace glmfeed::trainer {
namespace {

// Little-endian fields, each a value and its size in bytes.
std::string zip_fields(std::initializer_list<std::pair<uint64_t, int>> fields) {
  std::string bytes;
  for (const auto& [value, size] : fields) {
    if (value >> (8 * size) != 0) throw input_error("an npz file can hold at most 4 GiB");
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

}  // namespace

void Npz::add(const std::string& name, std::span<const double> values,
              const std::vector<int64_t>& shape) {
  add_file(name, data::format_npy_header(data::DType::float64, shape)
                     .append(reinterpret_cast<const char*>(values.data()), values.size_bytes()));
}

void Npz::add_text(const std::string& name, std::string_view text) {
  std::string content = data::format_npy_header(fmt::format("<U{}", text.size()), {});
  for (const char character : text) content += zip_fields({{character, 4}});
  add_file(name, content);
}

void Npz::add_file(const std::string& name, const std::string& content) {
  constexpr uint64_t version = 20;
  constexpr uint64_t first_day_of_1980 = 0x21;
  const std::string path = name + ".npy";
  const uint64_t checksum =
      ::crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(content.data()), content.size());
  const std::string shared = zip_fields({{version, 2},
                                         {0, 6},
                                         {first_day_of_1980, 2},
                                         {checksum, 4},
                                         {content.size(), 4},
                                         {content.size(), 4},
                                         {path.size(), 2},
                                         {0, 2}});
  directory_ += "PK\x01\x02" + zip_fields({{version, 2}}) + shared +
                zip_fields({{0, 6}, {0, 4}, {files_.size(), 4}}) + path;
  files_ += "PK\x03\x04" + shared + path + content;
  ++count_;
}

std::string Npz::finish() const {
  return files_ + directory_ + "PK\x05\x06" +
         zip_fields({{0, 4},
                     {count_, 2},
                     {count_, 2},
                     {directory_.size(), 4},
                     {files_.size(), 4},
                     {0, 2}});
}

}  // namespace glmfeed::trainer
