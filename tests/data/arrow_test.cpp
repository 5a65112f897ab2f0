#include <tensorlite/interop/arrow.h>

#include <cerrno>
#include <deque>

#include "support/matchers.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Texts = std::vector<std::string>;

template <class T>
std::string bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

const auto int8s = bytes<std::int8_t>;
const auto int32s = bytes<std::int32_t>;
const auto int64s = bytes<std::int64_t>;

/// A column as a producer has it. An empty buffer is a null pointer.
struct Given {
  std::string format;
  std::int64_t length = 0;
  Texts buffers{};
  std::int64_t offset = 0;
  std::string name = "x";
  std::vector<Given> dictionary{};  ///< At most one.
};

Given strings(const Texts& texts, std::string name = "x") {
  std::vector<std::int32_t> ends{0};
  std::string all;
  for (const std::string& text : texts) {
    ends.push_back(static_cast<std::int32_t>(all.append(text).size()));
  }
  return {"u", std::ssize(texts), {"", int32s(ends), all}, 0, std::move(name)};
}

/// Gives one batch `batches` times, and counts what has yet to be released.
class Producer {
 public:
  explicit Producer(std::vector<Given> columns) : columns_(std::move(columns)) {
    for (const Given& column : columns_) {
      fields_.push_back(schema_of(column));
      children_.push_back(array_of(column));
    }
    length = columns_[0].length;
  }

  Table read(const CsvOptions& options = {}) {
    ArrowArrayStream stream{
        .get_schema = [](ArrowArrayStream* own, ArrowSchema* out) { return of(own).schema(out); },
        .get_next = [](ArrowArrayStream* own, ArrowArray* out) { return of(own).next(out); },
        .get_last_error = [](ArrowArrayStream* /*own*/) { return "the query was cancelled"; },
        .release = release<ArrowArrayStream>,
        .private_data = this};
    ++held;
    return from_arrow(&stream, options);
  }

  std::string format = "+s";
  std::int64_t offset = 0;
  std::int64_t length = 0;
  int batches = 1;
  int last_status = 0;
  int held = 0;

 private:
  template <class Struct>
  static Producer& of(Struct* own) {
    return *static_cast<Producer*>(own->private_data);
  }

  template <class Struct>
  static void release(Struct* own) {
    --of(own).held;
    own->release = nullptr;
  }

  ArrowSchema* schema_of(const Given& given) {
    ArrowSchema schema{};
    schema.format = given.format.c_str();
    schema.name = given.name.c_str();
    schema.dictionary = given.dictionary.empty() ? nullptr : schema_of(given.dictionary[0]);
    return &schemas_.emplace_back(schema);
  }

  ArrowArray* array_of(const Given& given) {
    std::vector<const void*>& buffers = buffers_.emplace_back();
    for (const std::string& buffer : given.buffers) {
      buffers.push_back(buffer.empty() ? nullptr : buffer.data());
    }
    ArrowArray array{};
    array.length = given.length;
    array.null_count = -1;
    array.offset = given.offset;
    array.n_buffers = std::ssize(buffers);
    array.buffers = buffers.data();
    array.dictionary = given.dictionary.empty() ? nullptr : array_of(given.dictionary[0]);
    return &arrays_.emplace_back(array);
  }

  int schema(ArrowSchema* out) {
    ++held;
    *out = {format.c_str(),       "",  nullptr, 0, std::ssize(fields_), fields_.data(), nullptr,
            release<ArrowSchema>, this};
    return 0;
  }

  int next(ArrowArray* out) {
    *out = {};
    if (batches-- == 0) {
      return last_status;
    }
    ++held;
    *out = {length,
            0,
            offset,
            1,
            std::ssize(children_),
            &no_validity_,
            children_.data(),
            nullptr,
            release<ArrowArray>,
            this};
    return 0;
  }

  std::vector<Given> columns_;
  std::deque<ArrowSchema> schemas_;
  std::deque<ArrowArray> arrays_;
  std::deque<std::vector<const void*>> buffers_;
  std::vector<ArrowSchema*> fields_;
  std::vector<ArrowArray*> children_;
  const void* no_validity_ = nullptr;
};

Texts texts(const Column& column) {
  Texts all(column.size());
  for (std::int64_t row = 0; row < column.size(); ++row) {
    all[row] = column.text(row);
  }
  return all;
}

Column read(const Given& given, const CsvOptions& options = {}) {
  return Producer({given}).read(options).column("x");
}

TEST(Arrow, EachTypeHasItsKindAndItsExactText) {
  using enum ColumnKind;
  struct Case {
    std::string format;
    std::string values;
    ColumnKind kind;
    Texts written;
  };
  const std::vector<Case> cases{
      {"c", int8s({-128, 7}), numeric, {"-128", "7"}},
      {"C", int8s({-1}), numeric, {"255"}},
      {"s", bytes<std::int16_t>({-300}), numeric, {"-300"}},
      {"S", bytes<std::int16_t>({-1}), numeric, {"65535"}},
      {"i", int32s({INT32_MIN}), numeric, {"-2147483648"}},
      {"I", int32s({-1}), numeric, {"4294967295"}},
      {"l", int64s({INT64_MIN + 1}), numeric, {"-9223372036854775807"}},
      {"L", int64s({-1}), numeric, {"18446744073709551615"}},
      {"e", bytes<std::uint16_t>({0x3E00, 0xFC00, 0x7E00}), numeric, {"1.5", "-inf", ""}},
      {"f", bytes<float>({0.1F}), numeric, {"0.1"}},
      {"g", bytes<double>({1.125, 1e-300}), numeric, {"1.125", "1e-300"}},
      {"d:9,2,32", int32s({-5, 0, 12'500}), numeric, {"-0.05", "0.00", "125.00"}},
      {"d:18,-2,64", int64s({7, 0}), numeric, {"700", "0"}},
      {"d:38,3", int64s({0, -1}), numeric, {"-18446744073709551.616"}},
      {"d:76,0,256", int64s({1, 0, 1, 0}), numeric, {"340282366920938463463374607431768211457"}},
      {"b", int8s({0b10}), categorical, {"false", "true"}},
      {"tdD", int32s({-1, 19'753}), date, {"1969-12-31", "2024-01-31"}},
      {"tdm", int64s({86'400'000}), date, {"1970-01-02"}},
      {"tss:", int64s({61}), date, {"1970-01-01 00:01:01"}},
      {"tsm:UTC", int64s({-1}), date, {"1969-12-31 23:59:59.999+00:00"}},
      {"tsu:-03:30", int64s({5}), date, {"1969-12-31 20:30:00.000005-03:30"}},
      {"tsn:Europe/Paris",
       int64s({1'719'792'000'000'000'001}),
       date,
       {"2024-07-01 02:00:00.000000001+02:00"}},
      {"tts", int32s({60'300}), ColumnKind::time, {"16:45:00"}},
      {"ttn", int64s({1'500'000'000}), ColumnKind::time, {"00:00:01.500000000"}},
      {"tDm", int64s({-1500, 3000}), numeric, {"-1.5", "3"}},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.format);
    const Given given{each.format, std::ssize(each.written), {"", each.values}};
    EXPECT_EQ(texts(Producer({given}).read({.as_written = {"x"}}).column("x (as written)")),
              each.written);
    std::string csv = "x,n\n";
    for (const std::string& cell : each.written) {
      csv += cell + ",1\n";
    }
    EXPECT_EQ(read(given).kind(), each.kind);
    EXPECT_EQ(texts(read(given)), texts(parse_csv(csv, {.header = true}).column("x")));
  }
}

TEST(Arrow, StringsHaveThreeLayouts) {
  const std::string long_text = "more than twelve bytes";
  const Texts expected{"007", "", long_text};
  const std::string views = int32s({3}) + std::string("007").append(9, '\0') +
                            int32s({0, 0, 0, 0, 22}) + "more" + int32s({1, 2});
  for (const Given& given :
       {strings(expected), Given{"U", 3, {"", int64s({0, 3, 3, 25}), "007" + long_text}},
        Given{"vu", 3, {"", views, "?", "??" + long_text, int64s({1, 24})}}}) {
    EXPECT_EQ(texts(read(given)), expected) << given.format;
  }
}

TEST(Arrow, OffsetsAndValidityApplyAtEveryLevel) {
  Given words = strings({"skipped", "a", "null", "b"});
  words.buffers[0] = int8s({0b1011});
  words.offset = 1;
  words.length = 3;
  Producer producer(
      {{"c", 5, {int8s({0b0101'1111}), int8s({9, 9, 9, 2, 1, 9, 0})}, 2, "w", {words}},
       {"b", 5, {"", int8s({0, 0b0101})}, 7, "flag"},
       {"n", 5, {}, 0, "none"}});
  producer.offset = 1;
  producer.length = 4;
  EXPECT_EQ(csv_text(producer.read()), "w,flag,none\nb,true,\n,false,\n,true,\na,false,\n");
}

TEST(Arrow, BatchesAreJoinedAndReleased) {
  Producer producer({strings({"a", "b"})});
  producer.batches = 700;  // More rows than the first pass takes.
  const Table table = producer.read();
  EXPECT_EQ(table.rows(), 1400);
  EXPECT_THAT(table.column("x").categories(), ElementsAre("a", "b"));
  EXPECT_EQ(producer.held, 0);
  producer.batches = 0;
  EXPECT_EQ(producer.read().column("x").kind(), ColumnKind::categorical);
}

TEST(Arrow, OptionsComeBeforeTypes) {
  const Given numbers{"i", 2, {"", int32s({-999, 5})}};
  EXPECT_THAT(texts(read(numbers, {.missing = {"-999"}})), ElementsAre("", "5"));
  EXPECT_THAT(read(numbers, {.categorical = {"x"}}).categories(), ElementsAre("-999", "5"));
  EXPECT_EQ(read(strings({"1", "2"})).kind(), ColumnKind::categorical);
  EXPECT_THAT(read(strings({"1,500"}), {.numeric = {"x"}, .decimal = ","}).numbers(),
              ElementsAre(1.5));
  EXPECT_THAT(read({"b", 2, {"", int8s({1})}}, {.numeric = {"x"}}).numbers(), ElementsAre(1, 0));
  // Training's decimal comma is for text, and not for a double that prints as 1.125.
  const ColumnFormat german = parse_csv("x;y\n1.234,5;1\n7,5;2\n").column("x").format();
  EXPECT_THAT(
      read({"g", 1, {"", bytes<double>({1.125})}}, {.as_written = {"x"}, .formats = {german}})
          .numbers(),
      ElementsAre(1.125));
  EXPECT_THAT(read(strings({"1.125"}), {.formats = {german}}).numbers(), ElementsAre(1125));
}

TEST(Arrow, WarnsOfStringsThatLookLikeMore) {
  std::string warnings;
  Producer({strings({"2024-01-31"}, "day"), strings({"1.5"}, "size"), strings({"007"}, "zip"),
            strings({"2.5"}, "version")})
      .read({.categorical = {"version"}, .on_warning = into(warnings)});
  EXPECT_THAT(warnings, HasSubstr("'day' is stored as strings"));
  EXPECT_THAT(warnings, HasSubstr("numbers, say so (--numeric)"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 2);
}

TEST(Arrow, OtherTypesAreRefusedByNameUnlessLeftOut) {
  for (const auto& [format, words] : std::map<std::string, std::string>{{"+l", "lists"},
                                                                        {"+s", "structs"},
                                                                        {"+m", "maps"},
                                                                        {"z", "binary"},
                                                                        {"w:16", "binary"},
                                                                        {"tiM", "'tiM'"},
                                                                        {"d:5", "'d:5'"},
                                                                        {"tss:Mars", "'Mars'"}}) {
    const std::vector columns{Given{format, 1, {}, 0, "odd"}, strings({"a"})};
    Producer producer(columns);
    EXPECT_ERROR(producer.read(), "Arrow stream: column 'odd'", words, "--ignore");
    EXPECT_EQ(producer.held, 0);
    EXPECT_EQ(csv_text(Producer(columns).read({.ignore = {"odd"}})), "x\na\n");
    EXPECT_EQ(csv_text(Producer(columns).read({.categorical = {"x"}, .only_named = true})),
              "x\na\n");
  }
}

TEST(Arrow, BadCellsAreNamed) {
  EXPECT_ERROR(read(strings({"a", "\xFF"})), "row 1, column 'x'", "not UTF-8");
  EXPECT_ERROR(read(strings({"1", "oops"}), {.numeric = {"x"}}), "row 1", "'oops' is not a number");
  EXPECT_ERROR(read({"tss:UTC", 1, {"", int64s({INT64_MIN})}}), "row 0", "years 0 to 9999");
  EXPECT_ERROR(read({"tts", 1, {"", int32s({-1})}}), "-1 is not a time");
  EXPECT_ERROR(read({"c", 1, {"", int8s({1})}, 0, "x", {strings({"a"})}}), "not in its dictionary");
  EXPECT_ERROR(read({"u", 1, {"", int32s({2, 1}), "ab"}}), "buffers do not fit");
  EXPECT_ERROR(read({"vu", 1, {"", int32s({13, 0, 0, 0}), "short", int64s({5})}}), "do not fit");
  EXPECT_ERROR(read({"g", 1, {"", ""}}), "buffers do not fit");
}

TEST(Arrow, BadStreamsAreRefusedAndReleased) {
  EXPECT_ERROR(from_arrow(nullptr), "null or has been released");
  Producer failing({strings({"a"})});
  failing.last_status = EIO;
  EXPECT_ERROR(failing.read(), "the query was cancelled");
  EXPECT_EQ(failing.held, 0);
  Producer plain({strings({"a"})});
  plain.format = "g";
  EXPECT_ERROR(plain.read(), "stream of a table");
  Producer too_long({strings({"a"})});
  too_long.length = 2;
  EXPECT_ERROR(too_long.read(), "buffers do not fit");
}

}  // namespace
}  // namespace tensorlite::test
