#include "producer/lines/streams.hpp"

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "producer/text.hpp"

namespace glmfeed {
namespace {

using namespace std::string_view_literals;

constexpr int64_t input_bytes = 60 * kibibyte;
constexpr std::string_view gzip_magic = "\x1f\x8b";

class StoredStream final : public ByteStream {
 public:
  explicit StoredStream(const File& file) : file_(file) {}

  int64_t read(std::span<char> out) override {
    const Bytes piece = file_.read(offset_, std::ssize(out));
    std::ranges::copy(piece.text(), out.begin());
    offset_ += piece.size();
    return piece.size();
  }
  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override {
    return std::make_unique<StoredStream>(*this);
  }

 private:
  const File& file_;
  int64_t offset_ = 0;
};

class GzipStream final : public ByteStream {
 public:
  explicit GzipStream(const File& file) : file_(file) { start_member(); }

  int64_t read(std::span<char> out) override {
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = out.size();
    while (state_.avail_out > 0 && (state_.block_state != ISAL_BLOCK_FINISH || next_member())) {
      const Bytes input = file_.read(offset_, input_bytes);
      state_.next_in = reinterpret_cast<uint8_t*>(const_cast<std::byte*>(input.data()));
      state_.avail_in = input.size();
      const uint32_t room = state_.avail_out;
      if (isal_inflate(&state_) != ISAL_DECOMP_OK) {
        throw input_error("{}: the gzip data is damaged", file_.name());
      }
      offset_ += input.size() - state_.avail_in;
      if (state_.avail_in == input.size() && state_.avail_out == room &&
          state_.block_state != ISAL_BLOCK_FINISH) {
        throw input_error("{}: the gzip data is cut short", file_.name());
      }
    }
    return std::ssize(out) - state_.avail_out;
  }
  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override {
    return std::make_unique<GzipStream>(*this);  // The state holds its own history.
  }

 private:
  void start_member() {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  // Tape archivers pad a file with zeros.
  bool next_member() {
    const Bytes next = file_.read(offset_, std::ssize(gzip_magic));
    if (next.size() == 0 || next.text()[0] == '\0') return false;
    if (next.text() != gzip_magic) throw input_error("{}: the gzip data is damaged", file_.name());
    const auto out = std::pair{state_.next_out, state_.avail_out};
    start_member();
    std::tie(state_.next_out, state_.avail_out) = out;
    return true;
  }

  const File& file_;
  int64_t offset_ = 0;
  inflate_state state_{};
};

class ZstdStream final : public ByteStream {
 public:
  explicit ZstdStream(const File& file) : file_(file), context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
    if (!context_) throw std::bad_alloc();
  }

  int64_t read(std::span<char> out) override {
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    while (to.pos < to.size && (offset_ < file_.size() || is_in_frame_)) {
      const Bytes input = file_.read(offset_, input_bytes);
      ZSTD_inBuffer from{input.data(), static_cast<size_t>(input.size()), 0};
      const size_t before = to.pos;
      const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
      if (ZSTD_isError(result) != 0) {
        throw input_error("{}: zstd cannot decode it: {}", file_.name(), ZSTD_getErrorName(result));
      }
      offset_ += static_cast<int64_t>(from.pos);
      is_in_frame_ = result != 0;
      if (is_in_frame_ && input.size() == 0 && to.pos == before) {
        throw input_error("{}: the zstd data is cut short", file_.name());
      }
    }
    return static_cast<int64_t>(to.pos);
  }
  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override { return nullptr; }

 private:
  const File& file_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_;
  int64_t offset_ = 0;
  bool is_in_frame_ = false;
};

class Utf16Stream final : public ByteStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> inner, std::endian order, const File& file)
      : inner_(std::move(inner)), order_(order), file_(file) {}

  int64_t read(std::span<char> out) override {
    while (ready_.size() < out.size() && convert_more()) {
    }
    const size_t count = ready_.copy(out.data(), out.size());
    ready_.erase(0, count);
    return static_cast<int64_t>(count);
  }
  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override {
    auto inner = inner_->fork();
    if (!inner) return nullptr;
    auto copy = std::make_unique<Utf16Stream>(std::move(inner), order_, file_);
    copy->ready_ = ready_;
    copy->high_ = high_;
    return copy;
  }

 private:
  bool convert_more() {
    std::array<char, 16 * kibibyte> units{};
    const int64_t size = inner_->read(units);
    if (size % 2 != 0) throw input_error("{}: the UTF-16 text is cut short", file_.name());
    const int top = order_ == std::endian::little ? 1 : 0;
    for (int64_t i = 0; i < size; i += 2) {
      add(static_cast<uint8_t>(units[i + top]) * 256U + static_cast<uint8_t>(units[i + 1 - top]));
    }
    return size > 0;
  }

  void add(char32_t unit) {
    constexpr char32_t replacement = 0xfffd;
    const bool is_low = unit >= 0xdc00 && unit < 0xe000;
    const char32_t high = std::exchange(high_, unit >= 0xd800 && unit < 0xdc00 ? unit : 0);
    if ((high != 0) != is_low) append_utf8(ready_, replacement);
    if (high != 0 && is_low) append_utf8(ready_, 0x10000 + (high - 0xd800) * 1024 + unit - 0xdc00);
    if (high_ == 0 && !is_low) append_utf8(ready_, unit);
  }

  std::unique_ptr<ByteStream> inner_;
  std::endian order_;
  const File& file_;
  std::string ready_;
  char32_t high_ = 0;  // The first half of a surrogate pair.
};

// Makes a line feed of each CR and each CRLF.
class LineFeedStream final : public ByteStream {
 public:
  explicit LineFeedStream(std::unique_ptr<ByteStream> inner, bool follows_return = false)
      : inner_(std::move(inner)), follows_return_(follows_return) {}

  int64_t read(std::span<char> out) override {
    int64_t kept = 0;
    for (int64_t got = 0; kept < std::ssize(out) && (got = inner_->read(out.subspan(kept))) > 0;) {
      for (const char character : out.subspan(kept, got)) {
        if (std::exchange(follows_return_, character == '\r') && character == '\n') continue;
        out[kept++] = character == '\r' ? '\n' : character;
      }
    }
    return kept;
  }
  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override {
    auto inner = inner_->fork();
    return inner ? std::make_unique<LineFeedStream>(std::move(inner), follows_return_) : nullptr;
  }

 private:
  std::unique_ptr<ByteStream> inner_;
  bool follows_return_;
};

// Whether a carriage return alone ends any of the first lines.
bool has_bare_return(ByteStream& stream) {
  std::string text(4 * kibibyte, '\0');
  for (int64_t total = 0; total < 16 * mebibyte && !text.empty(); total += std::ssize(text)) {
    text.resize(stream.read(text));
    for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos;) {
      at = text.find_first_not_of('\r', at);
      if (at != std::string::npos && text[at] != '\n') return true;
    }
    if (text.find('\n') != std::string::npos) break;
  }
  return false;
}

std::unique_ptr<ByteStream> open_decompressed(const File& file) {
  const Bytes magic = file.read(0, 10);
  const std::string_view head = magic.text();
  if (head.starts_with(gzip_magic)) return std::make_unique<GzipStream>(file);
  // The second is a frame to skip, with which pzstd starts.
  if (head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("\x50\x2a\x4d\x18")) {
    return std::make_unique<ZstdStream>(file);
  }
  const char* other = head.starts_with("PK\x03\x04") ? "a zip archive or a workbook"
                      : head.starts_with("BZh") && head.ends_with("1AY&SY") ? "bzip2"
                      : head.starts_with(
                            "\xfd"
                            "7zXZ")
                          ? "xz"
                          : nullptr;
  if (other == nullptr) return nullptr;
  throw input_error("{}: the file is {}; save it as plain text, or with gzip or zstd", file.name(),
                    other);
}

// By its byte-order mark, or by the zeros in its first characters.
std::optional<std::endian> utf16_order(std::string_view head) {
  if (head.size() < 4 || head.starts_with("\xff\xfe\0\0"sv)) return std::nullopt;
  const auto is_ascii_from = [&](size_t at) {
    return head[at] != 0 && head[at + 2] != 0 && head[1 - at] == 0 && head[3 - at] == 0;
  };
  if (head.starts_with("\xff\xfe") || is_ascii_from(0)) return std::endian::little;
  if (head.starts_with("\xfe\xff") || is_ascii_from(1)) return std::endian::big;
  return std::nullopt;
}

}  // namespace

std::unique_ptr<ByteStream> open_unpacked(const File& file) {
  const auto open = [&] {
    auto stream = open_decompressed(file);
    return stream ? std::move(stream) : std::make_unique<StoredStream>(file);
  };
  std::array<char, 4> head{};
  const auto size = static_cast<size_t>(open()->read(head));
  const std::optional<std::endian> order = utf16_order({head.data(), size});
  const auto open_text = [&]() -> std::unique_ptr<ByteStream> {
    return order ? std::make_unique<Utf16Stream>(open(), *order, file) : open();
  };
  if (has_bare_return(*open_text())) return std::make_unique<LineFeedStream>(open_text());
  return order ? open_text() : open_decompressed(file);
}

}  // namespace glmfeed
