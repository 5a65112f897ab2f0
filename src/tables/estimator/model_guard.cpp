#include "tables/estimator/model_guard.h"

#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "io/hash.h"
#include "io/limits.h"

namespace tensorlite::detail {
namespace {

using Json = nlohmann::json;

constexpr const char* checksum_key = "checksum";
constexpr int deepest_nesting = 32;

class Limits final : public Json::json_sax_t {
 public:
  explicit Limits(const std::string& file) : file_(file) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool key(string_t& name) override {
    if (depth_ == 1) {
      member_ = name;
      entries_ = 0;
    }
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail("{}: the file is truncated or damaged: it is not valid JSON. Use another copy.", file_);
  }

 private:
  bool count() {
    entries_ += depth_ == 2 ? 1 : 0;
    require_at_most(member_ == "networks" ? entries_ : 0, most_networks, "networks");
    require_at_most(member_ == "hidden_units" ? entries_ : 0, most_hidden_layers, "hidden layers");
    require_at_most(++values_, most_model_values, "values");
    return true;
  }

  bool enter() {
    count();
    require_at_most(++containers_, most_model_containers, "lists and objects");
    if (++depth_ > deepest_nesting) {
      fail("{}: the file is nested too deeply to be a model. Use another copy.", file_);
    }
    return true;
  }

  void require_at_most(std::int64_t number, std::int64_t most, const char* things) const {
    if (number > most) {
      fail("{}: a model's description may have {} {}, and this has more. Use another copy.", file_,
           most, things);
    }
  }

  const std::string& file_;
  std::string member_;
  int depth_ = 0;
  std::int64_t entries_ = 0;  // Of `member_`.
  std::int64_t values_ = 0;
  std::int64_t containers_ = 0;
};

std::uint64_t hash_of_text(std::string_view bytes, std::uint64_t seed) {
  return hash_of(std::as_bytes(std::span(bytes)), seed);
}

/// Of what the text means, so that other line ends or another indentation leave it as it is.
std::uint64_t hash_of_value(const Json& value, std::uint64_t hash) {
  if (value.is_number()) {
    const double number = value == 0 ? 0 : value.get<double>();
    return hash_of(std::as_bytes(std::span(&number, 1)), hash);
  }
  if (!value.is_structured()) {
    return hash_of_text(value.is_string() ? '"' + value.get<std::string>() : value.dump(), hash);
  }
  hash = hash_of_text(value.is_object() ? "{" : "[", hash);
  for (auto entry = value.begin(); entry != value.end(); ++entry) {
    hash = hash_of_value(*entry, value.is_object() ? hash_of_text(entry.key(), hash) : hash);
  }
  return hash_of_text(value.is_object() ? "}" : "]", hash);
}

std::string checksum_of(const Json& description) {
  std::uint64_t hash = 0;
  for (const auto& member : description.items()) {
    if (member.key() != checksum_key) {
      hash = hash_of_value(member.value(), hash_of_text(member.key(), hash));
    }
  }
  return text("{:016x}", hash);
}

}  // namespace

void require_within_limits(const std::string& json, const std::string& file) {
  Limits limits(file);
  Json::sax_parse(json, &limits);
}

std::string with_checksum(const Json& description) {
  // As a reader will see it: with null for NaN, and only UTF-8.
  Json read = Json::parse(description.dump(-1, ' ', false, Json::error_handler_t::replace));
  read[checksum_key] = checksum_of(read);
  return read.dump(1) + '\n';
}

void require_checksum(const Json& description, const std::string& file) {
  const auto stored = description.find(checksum_key);
  if (stored == description.end() ? description.at("version") != 1
                                  : *stored != checksum_of(description)) {
    fail("{}: the file is damaged or was edited: it does not match its checksum. Use another copy.",
         file);
  }
}

}  // namespace tensorlite::detail
