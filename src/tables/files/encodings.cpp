#include "tables/files/encodings.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/fail.h"
#include "io/utf8.h"

namespace tensorlite::detail {
namespace {

constexpr const char* default_encoding = "windows-1252";
constexpr std::size_t decoded_bytes = 1U << 16U;
constexpr std::size_t judged_bytes = 1U << 13U;

/// The form of Unicode that `bytes` are in, or "". The detector's guess among other encodings is
/// too often wrong to be asked for.
std::string unicode_form(std::string_view bytes, bool is_start) {
  constexpr std::int32_t least_confidence = 25;  // It gives any text up to 15.
  const auto length = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  const char* const marked = ucnv_detectUnicodeSignature(bytes.data(), length, nullptr, &status);
  if (is_start && marked != nullptr) {
    return marked;
  }
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes.data(), length, &status);
  std::int32_t count = 0;
  const UCharsetMatch* const* const matches =
      ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (std::int32_t i = 0; U_SUCCESS(status) != 0 && i < count; ++i) {
    std::string name = ucsdet_getName(matches[i], &status);
    if (name.starts_with(is_start ? "UTF-" : "UTF-8") &&
        ucsdet_getConfidence(matches[i], &status) >= least_confidence) {
      return name;
    }
  }
  return {};
}

icu::LocalUConverterPointer open_converter(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  icu::LocalUConverterPointer converter(ucnv_open(encoding.c_str(), &status));
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &status);
  if (U_FAILURE(status) != 0) {
    fail("There is no encoding '{}'. Give a name such as windows-1251, latin2 or shift_jis.",
         escaped(encoding));
  }
  return converter;
}

/// The words around byte `at`, in the default encoding.
std::string words_around(std::string_view bytes, std::size_t at) {
  constexpr std::string_view ends = "\r\n\t,;|\"";
  constexpr std::size_t reach = 20;
  const std::size_t first = std::max(bytes.find_last_of(ends, at) + 1, at - std::min(at, reach));
  const std::size_t last = std::min({bytes.find_first_of(ends, at), at + reach, bytes.size()});
  std::array<char, 8 * reach> words{};
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convert("UTF-8", default_encoding, words.data(), words.size(), bytes.data() + first,
               static_cast<std::int32_t>(last - first), &status);
  return words.data();
}

/// ASCII shows nothing of an encoding, so the detector is asked where it ends.
class Decoder {
 public:
  Decoder(ByteStream encoded, std::string otherwise, std::string name,
          std::function<void(const std::string&)> on_default)
      : encoded_(std::move(encoded)),
        encoding_(std::move(otherwise)),
        name_(std::move(name)),
        on_default_(std::move(on_default)) {
    if (!encoding_.empty()) {
      converter_ = open_converter(encoding_);
    }
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() = default;

  std::size_t read(std::span<char> into) {
    std::size_t count = 0;
    while (count == 0 && !has_ended_ && !into.empty()) {
      if (unread_.empty()) {
        refill();
      }
      count = converter_.isValid() != 0 ? convert(into) : copy(into);
    }
    return count;
  }

 private:
  void refill() {
    const bool is_start = taken_ == 0;
    std::size_t count = read_fully(encoded_, std::span(block_).first(decoded_bytes));
    const std::string_view block(block_.data(), count);
    // Half of each ASCII character in UTF-16 is a zero.
    const bool has_zeros = is_start && block.find('\0') != std::string_view::npos;
    if (!is_settled_ && (has_zeros || !is_ascii(block))) {
      const std::size_t first = has_zeros ? 0 : std::ranges::find_if(block, [](char c) {
                                                  return (c & 0x80) != 0;
                                                }) - block.begin();
      count += read_fully(encoded_, std::span(block_).subspan(count, judged_bytes));
      settle({block_.data(), count}, first, is_start && first == 0);
    }
    taken_ += count;
    unread_ = {block_.data(), count};
    is_exhausted_ = count == 0;
  }

  void settle(std::string_view block, std::size_t first, bool is_start) {
    const std::string form = unicode_form(block.substr(first, judged_bytes), is_start);
    is_settled_ = true;
    is_unicode_ = !form.empty();
    if (!is_unicode_ && !encoding_.empty()) {
      return;
    }
    encoding_ = is_unicode_ ? form : default_encoding;
    converter_ = open_converter(encoding_);
    if (!is_unicode_ && on_default_) {
      on_default_(words_around(block, first));
    }
  }

  std::size_t copy(std::span<char> into) {
    const std::size_t count = unread_.copy(into.data(), into.size());
    unread_.remove_prefix(count);
    has_ended_ = is_exhausted_;
    return count;
  }

  std::size_t convert(std::span<char> into) {
    char* to = into.data();
    const char* from = unread_.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_convertEx(utf8_.getAlias(), converter_.getAlias(), &to, to + into.size(), &from,
                   from + unread_.size(), pivot_.data(), &pivot_first_, &pivot_last_,
                   pivot_.data() + pivot_.size(), 0, static_cast<UBool>(is_exhausted_), &status);
    unread_.remove_prefix(from - unread_.data());
    if (U_FAILURE(status) != 0 && status != U_BUFFER_OVERFLOW_ERROR) {
      fail("{}: the text at byte {} is not valid {}. {}", name_, taken_ - unread_.size(),
           escaped(encoding_),
           is_unicode_ ? "The file is damaged or mixes encodings: save all of it in one."
                       : "Name the file's encoding (--encoding), or copy it again.");
    }
    has_ended_ = is_exhausted_ && status != U_BUFFER_OVERFLOW_ERROR;
    return to - into.data();
  }

  ByteStream encoded_;
  std::string encoding_;
  std::string name_;
  std::function<void(const std::string&)> on_default_;
  icu::LocalUConverterPointer utf8_ = open_converter("UTF-8");
  icu::LocalUConverterPointer converter_;  // None while ASCII only has to be copied.
  std::array<UChar, 1024> pivot_{};
  UChar* pivot_first_ = pivot_.data();
  UChar* pivot_last_ = pivot_.data();
  std::string block_ = std::string(decoded_bytes + judged_bytes, '\0');
  std::string_view unread_;
  std::size_t taken_ = 0;
  bool is_settled_ = false;
  bool is_unicode_ = false;
  bool is_exhausted_ = false;
  bool has_ended_ = false;
};

}  // namespace

ByteStream as_utf8(ByteStream encoded, const std::string& otherwise, const std::string& name,
                   std::function<void(const std::string&)> on_default) {
  return [decoder = std::make_shared<Decoder>(std::move(encoded), otherwise, name,
                                              std::move(on_default))](std::span<char> into) {
    return decoder->read(into);
  };
}

}  // namespace tensorlite::detail
