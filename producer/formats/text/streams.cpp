#include "producer/formats/text/streams.hpp"

#include <bzlib.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "base/text_decoder.hpp"

namespace glmfeed::producer {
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

// The base of the decompressors. A file may hold concatenated streams.
class LibraryStream : public ByteStream {
 public:
  LibraryStream(const File& file, std::string_view codec) : file_(file), codec_(codec) {}

  int64_t read(std::span<char> out) final {
    std::span<char> room = out;
    while (!room.empty() && (offset_ < file_.size() || !is_complete_)) {
      const Bytes piece = file_.read(offset_, input_bytes);
      std::string_view input = piece.text();
      const size_t before = input.size() + room.size();
      is_complete_ = decode(input, room);
      offset_ += piece.size() - std::ssize(input);
      if (!is_complete_ && input.size() + room.size() == before) refuse("is cut short");
    }
    return std::ssize(out) - std::ssize(room);
  }

 protected:
  // Decodes from `input` into `room`, and advances both. Returns whether the file may end here.
  virtual bool decode(std::string_view& input, std::span<char>& room) = 0;
  [[noreturn]] void refuse(std::string_view fault) const {
    throw input_error("{}: the {} data {}", file_.name(), codec_, fault);
  }

 private:
  const File& file_;
  std::string_view codec_;
  int64_t offset_ = 0;
  bool is_complete_ = false;
};

// Calls `decode` on a state with zlib's four fields, and advances `input` and `room`.
template <class State, class Decode, class... Args>
auto decode_some(std::string_view& input, std::span<char>& room, Decode decode, State& state,
                 Args... args) {
  state.next_in = reinterpret_cast<decltype(state.next_in)>(const_cast<char*>(input.data()));
  state.avail_in = input.size();
  state.next_out = reinterpret_cast<decltype(state.next_out)>(room.data());
  state.avail_out = room.size();
  const auto result = decode(&state, args...);
  input.remove_prefix(input.size() - state.avail_in);
  room = room.last(state.avail_out);
  return result;
}

class GzipStream final : public LibraryStream {
 public:
  explicit GzipStream(const File& file) : LibraryStream(file, "gzip") {}

  [[nodiscard]] std::unique_ptr<ByteStream> fork() const override {
    return std::make_unique<GzipStream>(*this);  // The state holds its own history.
  }

 private:
  bool decode(std::string_view& input, std::span<char>& room) override {
    if (!is_in_member_) {
      is_padded_ = is_padded_ || input.starts_with('\0');  // Tape archivers pad a file with zeros.
      if (is_padded_) {
        input = {};
        return true;
      }
      if (!input.starts_with(gzip_magic)) refuse("is damaged");
      isal_inflate_init(&state_);
      state_.crc_flag = ISAL_GZIP;
    }
    // After a fault, ISA-L's count of the input that is left may be beyond all of it.
    const auto inflate = [this](inflate_state* state) {
      const int result = isal_inflate(state);
      if (result != ISAL_DECOMP_OK) refuse("is damaged");
      return result;
    };
    decode_some(input, room, inflate, state_);
    is_in_member_ = state_.block_state != ISAL_BLOCK_FINISH;
    return !is_in_member_;
  }

  inflate_state state_{};
  bool is_in_member_ = false;
  bool is_padded_ = false;
};

class ZstdStream final : public LibraryStream {
 public:
  explicit ZstdStream(const File& file) : LibraryStream(file, "zstd") {
    if (!context_) throw std::bad_alloc();
  }

 private:
  bool decode(std::string_view& input, std::span<char>& room) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(result) != 0)
      refuse(fmt::format("cannot be decoded: {}", ZSTD_getErrorName(result)));
    input.remove_prefix(from.pos);
    room = room.subspan(to.pos);
    return result == 0;
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class Bzip2Stream final : public LibraryStream {
 public:
  explicit Bzip2Stream(const File& file) : LibraryStream(file, "bzip2") {}
  Bzip2Stream(const Bzip2Stream&) = delete;
  ~Bzip2Stream() override { BZ2_bzDecompressEnd(&state_); }

 private:
  bool decode(std::string_view& input, std::span<char>& room) override {
    if (state_.state == nullptr && BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK)
      throw std::bad_alloc();
    const int result = decode_some(input, room, BZ2_bzDecompress, state_);
    if (result < 0) refuse("is damaged");
    if (result == BZ_STREAM_END) BZ2_bzDecompressEnd(&state_);
    return result == BZ_STREAM_END;
  }

  bz_stream state_{};
};

class XzStream final : public LibraryStream {
 public:
  explicit XzStream(const File& file) : LibraryStream(file, "xz") {
    if (lzma_stream_decoder(&state_, most_bytes, LZMA_CONCATENATED) != LZMA_OK)
      throw std::bad_alloc();
  }
  XzStream(const XzStream&) = delete;
  ~XzStream() override { lzma_end(&state_); }

 private:
  static constexpr int64_t most_bytes = 1024 * mebibyte;  // xz -9 needs 65 MiB.

  bool decode(std::string_view& input, std::span<char>& room) override {
    const lzma_ret result =
        decode_some(input, room, lzma_code, state_, input.empty() ? LZMA_FINISH : LZMA_RUN);
    if (result == LZMA_MEMLIMIT_ERROR)
      refuse("needs more than the limit of 1 GiB of memory to unpack");
    if (result != LZMA_OK && result != LZMA_STREAM_END && result != LZMA_BUF_ERROR)
      refuse("is damaged");
    return result == LZMA_STREAM_END;
  }

  lzma_stream state_{};
};

class Utf16Stream final : public ByteStream {
 public:
  Utf16Stream(std::unique_ptr<ByteStream> inner, const char* encoding, const File& file)
      : inner_(std::move(inner)), encoding_(encoding), decoder_(encoding), file_(file) {}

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
    auto copy = std::make_unique<Utf16Stream>(std::move(inner), encoding_, file_);
    copy->ready_ = ready_;
    copy->unconverted_ = unconverted_;
    return copy;
  }

 private:
  bool convert_more() {
    std::array<char, 16 * kibibyte> units{};
    const int64_t size = inner_->read(units);
    if (size == 0 && !unconverted_.empty())
      throw input_error("{}: the UTF-16 text is cut short", file_.name());
    std::string_view input = unconverted_.append(units.data(), size);
    for (decoder_.convert(input, ready_); input.size() >= 4; decoder_.convert(input, ready_)) {
      ready_ += "\ufffd";  // For half a surrogate pair.
      input.remove_prefix(2);
    }
    unconverted_.erase(0, unconverted_.size() - input.size());
    return size > 0;
  }

  std::unique_ptr<ByteStream> inner_;
  const char* encoding_;
  Decoder decoder_;
  const File& file_;
  std::string ready_;
  std::string unconverted_;
};

// Converts each CR and each CRLF to LF.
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
  // The second magic number is that of a skippable frame, which pzstd writes first.
  if (head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("\x50\x2a\x4d\x18")) {
    return std::make_unique<ZstdStream>(file);
  }
  // After "BZh" and the level comes the magic of a block, or the end marker of an empty stream.
  if (head.starts_with("BZh") && (head.ends_with("1AY&SY") || head.ends_with("\x17rE8P\x90"))) {
    return std::make_unique<Bzip2Stream>(file);
  }
  if (head.starts_with("\3757zXZ")) return std::make_unique<XzStream>(file);
  if (!head.starts_with("PK\x03\x04")) return nullptr;
  throw input_error(
      "{}: the file is a zip archive or a workbook; save it as plain text, or with gzip, zstd, "
      "bzip2 or xz",
      file.name());
}

// Detects UTF-16 by a byte-order mark, or by zero bytes in the first two characters. Else null.
const char* utf16_encoding(std::string_view head) {
  if (head.size() < 4 || head.starts_with("\xff\xfe\0\0"sv)) return nullptr;
  const auto is_ascii_from = [&](size_t at) {
    return head[at] != 0 && head[at + 2] != 0 && head[1 - at] == 0 && head[3 - at] == 0;
  };
  if (head.starts_with("\xff\xfe") || is_ascii_from(0)) return "UTF-16LE";
  if (head.starts_with("\xfe\xff") || is_ascii_from(1)) return "UTF-16BE";
  return nullptr;
}

}  // namespace

std::unique_ptr<ByteStream> open_unpacked(const File& file) {
  const auto open = [&] {
    auto stream = open_decompressed(file);
    return stream ? std::move(stream) : std::make_unique<StoredStream>(file);
  };
  std::array<char, 4> head{};
  const auto size = static_cast<size_t>(open()->read(head));
  const char* const utf16 = utf16_encoding({head.data(), size});
  const auto open_text = [&]() -> std::unique_ptr<ByteStream> {
    return utf16 != nullptr ? std::make_unique<Utf16Stream>(open(), utf16, file) : open();
  };
  if (has_bare_return(*open_text())) return std::make_unique<LineFeedStream>(open_text());
  return utf16 != nullptr ? open_text() : open_decompressed(file);
}

}  // namespace glmfeed::producer
