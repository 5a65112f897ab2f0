#include "language_model/text.h"

#include <iconv.h>
#include <lzma.h>
#include <tensorlite/core/creation.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>
#include <set>
#include <stdexcept>

namespace examples::language_model {

namespace tl = tensorlite;

namespace {

constexpr std::size_t most_mebibytes = 256;
constexpr const char* utf32 = std::endian::native == std::endian::little ? "UTF-32LE" : "UTF-32BE";
using Block = std::array<char, 1 << 16>;

void append(std::string& bytes, const Block& block, std::size_t count, const std::string& name) {
  if (bytes.size() + count > most_mebibytes << 20) {
    throw std::runtime_error(name + " holds more than " + std::to_string(most_mebibytes) +
                             " MiB of text. Give a part of it.");
  }
  bytes.append(block.data(), count);
}

std::string read_bytes(const std::string& name) {
  std::ifstream in(name, std::ios::binary);
  std::string bytes;
  Block block{};
  while (in.read(block.data(), block.size()).gcount() > 0) {
    append(bytes, block, in.gcount(), name);
  }
  if (!in.eof()) {
    throw std::runtime_error("cannot read " + name + ": " + std::strerror(errno) +
                             ". Give the path of a text file.");
  }
  return bytes;
}

std::string unpack_xz(const std::string& packed, const std::string& name) {
  lzma_stream stream = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, decltype(&lzma_end)> guard(&stream, lzma_end);
  lzma_ret status = lzma_stream_decoder(&stream, most_mebibytes << 20, LZMA_CONCATENATED);
  stream.next_in = reinterpret_cast<const std::uint8_t*>(packed.data());
  stream.avail_in = packed.size();
  std::string bytes;
  Block block{};
  while (status == LZMA_OK) {
    stream.next_out = reinterpret_cast<std::uint8_t*>(block.data());
    stream.avail_out = block.size();
    status = lzma_code(&stream, LZMA_FINISH);
    append(bytes, block, block.size() - stream.avail_out, name);
  }
  if (status != LZMA_STREAM_END) {
    throw std::runtime_error("cannot unpack " + name +
                             ", which is cut short or damaged. Check it with xz --test.");
  }
  return bytes;
}

/// Converts `from` into `to` as far as it is valid, and returns the number of elements it read.
template <class From, class To>
std::size_t convert(std::basic_string<From> from, const char* from_code, std::basic_string<To>& to,
                    const char* to_code) {
  to.resize(from.size() * sizeof(From));  // No character takes more than four bytes.
  auto* in = reinterpret_cast<char*>(from.data());
  auto* out = reinterpret_cast<char*>(to.data());
  std::size_t in_left = from.size() * sizeof(From);
  std::size_t out_left = to.size() * sizeof(To);
  const std::unique_ptr<void, decltype(&iconv_close)> codec(iconv_open(to_code, from_code),
                                                            iconv_close);
  iconv(codec.get(), &in, &in_left, &out, &out_left);
  to.resize(to.size() - out_left / sizeof(To));
  return from.size() - in_left / sizeof(From);
}

std::string to_utf8(const std::u32string& text) {
  std::string bytes;
  convert(text, utf32, bytes, "UTF-8");
  return bytes;
}

}  // namespace

std::u32string from_utf8(std::string_view bytes, const std::string& source) {
  std::u32string text;
  const std::size_t valid =
      std::min(convert(std::string(bytes), "UTF-8", text, utf32), bytes.find('\0'));
  if (valid < bytes.size()) {
    const auto line = std::ranges::count(bytes.substr(0, valid), '\n') + 1;
    throw std::runtime_error(source + " is not UTF-8 text, from line " + std::to_string(line) +
                             " on. Unpack it, or convert it with iconv -f ENCODING -t UTF-8.");
  }
  return text;
}

std::u32string read_text(const std::filesystem::path& path) {
  std::string bytes = read_bytes(path);
  if (bytes.starts_with("\3757zXZ")) {
    bytes = unpack_xz(bytes, path);
  }
  const std::u32string saved = from_utf8(bytes, path);
  std::u32string text;
  for (std::size_t i = saved.starts_with(U'\uFEFF') ? 1 : 0; i < saved.size(); ++i) {
    if (saved[i] != U'\r' || saved[i + 1] != U'\n') {
      text.push_back(saved[i]);
    }
  }
  return text;
}

Alphabet::Alphabet(std::u32string_view text) {
  const std::set<char32_t> distinct(text.begin(), text.end());
  characters_.assign(distinct.begin(), distinct.end());
}

std::vector<std::int64_t> Alphabet::encode(std::u32string_view text) const {
  std::vector<std::int64_t> ids;
  ids.reserve(text.size());
  for (const char32_t character : text) {
    const auto found = std::ranges::lower_bound(characters_, character);
    if (found == characters_.end() || *found != character) {
      throw std::runtime_error("the text has no '" + to_utf8({character}) +
                               "', so the model cannot read it. Leave it out of the prompt.");
    }
    ids.push_back(found - characters_.begin());
  }
  return ids;
}

std::string Alphabet::decode(const std::vector<std::int64_t>& ids) const {
  std::u32string text;
  for (const std::int64_t id : ids) {
    text.push_back(characters_.at(id));
  }
  return to_utf8(text);
}

tl::Dataset windows(std::vector<std::int64_t> ids, std::int64_t context, std::int64_t stride) {
  const std::int64_t beyond_first = std::max<std::int64_t>(std::ssize(ids) - 1 - context, 0);
  const std::int64_t rows = 1 + (beyond_first + stride - 1) / stride;
  ids.resize((rows - 1) * stride + context + 1, no_token);
  return tl::Dataset::from_examples(
      rows, [all = tl::tensor(ids), context, stride](std::int64_t row) {
        const tl::Tensor piece = all.slice(0, row * stride, row * stride + context + 1);
        return tl::Batch{tl::clamp_min(piece.slice(0, 0, context), 0), piece.slice(0, 1)};
      });
}

}  // namespace examples::language_model
