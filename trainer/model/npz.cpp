#include "trainer/model/npz.hpp"

#include <zip.h>

#include <memory>

#include "base/error.hpp"
#include "data/npy_header.hpp"

namespace glmfeed::trainer {

void Npz::add(const std::string& name, std::span<const double> values,
              const std::vector<int64_t>& shape) {
  files_.emplace_back(name + ".npy", data::format_npy_header(data::DType::float64, shape))
      .second.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void Npz::add_text(const std::string& name, std::string_view text) {
  std::string content = data::format_npy_header(fmt::format("<U{}", text.size()), {});
  for (const char character : text) content += {character, 0, 0, 0};  // UTF-32.
  files_.emplace_back(name + ".npy", std::move(content));
}

std::string Npz::finish() const {
  const auto check = [](bool is_done) {
    if (!is_done) throw run_error("libzip cannot make the npz file");
  };
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip(
      zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  check(zip != nullptr);
  zip_source_keep(memory.get());  // The archive has taken over the first reference.
  for (const auto& [name, content] : files_) {
    constexpr uint16_t first_day_of_1980 = 0x21;  // A fixed date keeps the file deterministic.
    zip_source_t* source = zip_source_buffer(zip.get(), content.data(), content.size(), 0);
    const int64_t index = zip_file_add(zip.get(), name.c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(zip.get(), index, 0, first_day_of_1980, 0) == 0);
  }
  check(zip_close(zip.get()) == 0);
  static_cast<void>(zip.release());
  zip_stat_t status;
  check(zip_source_stat(memory.get(), &status) == 0 && zip_source_open(memory.get()) == 0);
  std::string bytes(status.size, '\0');
  check(zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return bytes;
}

}  // namespace glmfeed::trainer
