#include "output.h"

#include <tensorlite/core/error.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iostream>
#include <mutex>

namespace tensorlite::cli {
namespace {

template <class... Format>
std::string number_text(double number, Format... format) {
  std::array<char, 40> text{};
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), number, format...).ptr};
}

std::mutex warnings_mutex;
std::vector<std::string> warnings;

constexpr std::string_view blanks = " \t\r\n";

/// A sign before a number or a telephone number computes nothing.
bool is_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  if (text.size() < 2 || text.find_first_of("=+-@") != 0) {
    return false;
  }
  const std::string_view rest = text.substr(1);
  double number = 0;
  const bool is_number = rest.find_first_of("0123456789.") == 0 &&
                         (rest.find_first_not_of("0123456789., ()") == std::string_view::npos ||
                          std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr ==
                              rest.data() + rest.size());
  return !(is_number && text.find_first_of("+-") == 0);
}

}  // namespace

void print_json(const Json& json) {
  std::cout << json.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
}

void warn(const std::string& warning) {
  const std::scoped_lock lock(warnings_mutex);
  std::cerr << "warning: " << printable(warning) << '\n';
  warnings.push_back(warning);
}

std::vector<std::string> printed_warnings() {
  const std::scoped_lock lock(warnings_mutex);
  return warnings;
}

void require_written() {
  if (!std::cout.flush()) {
    throw Error("cannot write to standard output. It is closed, or its disk is full.");
  }
}

std::string exact(double number) { return number_text(number); }

std::string rounded(double number, int digits) {
  const bool is_large = std::abs(number) >= std::pow(10.0, digits) - 1 && std::abs(number) < 1e15;
  return is_large ? number_text(number, std::chars_format::fixed, 0)
                  : number_text(number, std::chars_format::general, digits);
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x80 && byte < 0xA0 && result.ends_with('\xC2')) {
      result.back() = '?';
    } else if ((byte >= 0xAA && byte <= 0xAE && result.ends_with("\xE2\x80")) ||
               (byte >= 0xA6 && byte <= 0xA9 && result.ends_with("\xE2\x81"))) {
      result.pop_back();  // These turn the direction of writing.
      result.back() = '?';
    } else {
      result += byte < 0x20 || byte == 0x7F ? '?' : c;
    }
  }
  return result;
}

std::string harmless(std::string_view raw) {
  std::string text = is_formula(raw) ? "'" : "";
  while (!raw.empty()) {
    const std::size_t end = std::min(raw.find_first_of("\t\r\n"), raw.size());
    text.append(printable(raw.substr(0, end))).append(raw.substr(end, 1));
    raw.remove_prefix(std::min(end + 1, raw.size()));
  }
  return text;
}

std::string csv_cell(std::string_view text) {
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos && !text.starts_with(' ') &&
      !text.ends_with(' ')) {
    return std::string(text);
  }
  std::string result = "\"";
  for (const char c : text) {
    result.append(c == '"' ? 2 : 1, c);
  }
  return result + '"';
}

}  // namespace tensorlite::cli
