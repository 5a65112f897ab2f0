// An Example's field 1 is its Features, whose field 1 is a map of a name (1) to a Feature (2). That
// has a list of bytes (1), floats (2) or integers (3), and a list has its values in field 1.

#include "io/tfrecord.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/io/tfrecord.h>

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "io/limits.h"
#include "io/protobuf.h"
#include "io/records.h"
#include "io/scratch.h"

namespace tensorlite {
namespace detail {
namespace {

using Kind = ExampleFeature::Kind;

constexpr std::size_t checksum_bytes = 4;

struct RecordPlace {
  const std::string& file;
  std::int64_t record;

  [[noreturn]] void damaged(std::string_view how) const {
    fail("{}, record {}: {}. Copy or write the file again.", file, record, how);
  }
};

/// The length of the payload that follows `header`.
std::int64_t payload_bytes(std::string_view header, const RecordPlace& place) {
  if (!starts_with_record(header)) {
    place.damaged(header.size() < record_header_bytes ? "the file is truncated"
                                                      : "the checksum of its length is wrong");
  }
  const auto length = little_endian<std::uint64_t>(header);
  if (length > most_record_bytes) {
    fail("{}, record {}: it has {} bytes, over the limit of {}. Write smaller records.", place.file,
         place.record, length, most_record_bytes);
  }
  return static_cast<std::int64_t>(length);
}

/// `body` should be a payload of `length` and its checksum.
std::string_view checked_payload(std::string_view body, std::size_t length,
                                 const RecordPlace& place) {
  if (body.size() < length + checksum_bytes) {
    place.damaged("the file is truncated");
  }
  if (masked_crc(body.substr(0, length)) != little_endian<std::uint32_t>(body.substr(length))) {
    place.damaged("the checksum of its data is wrong");
  }
  return body.substr(0, length);
}

void add_values(pbf_reader& field, ExampleFeature& feature) {
  if (feature.kind == Kind::bytes) {
    feature.bytes.push_back(bytes_of(field));
  } else if (feature.kind == Kind::floats) {
    append_floats(field, feature.floats);
  } else {
    append_integers(field, feature.integers);
  }
}

/// Has `visit` read each field of `message`, all of which must have numbers up to `most`.
template <class Visit>
void each_field(std::string_view message, std::uint32_t most, Visit visit) {
  for (pbf_reader field(message); field.next();) {
    if (field.tag() > most) {
      fail("it has a field {}, which an Example does not", field.tag());
    }
    visit(field);
  }
}

void set_kind(ExampleFeature& feature, Kind kind) {
  if (std::exchange(feature.kind, kind) != kind) {
    feature.bytes.clear();
    feature.floats.clear();
    feature.integers.clear();
  }
}

void parse_entry(std::string_view entry, ExampleFeature& feature) {
  feature.name = {};
  set_kind(feature, Kind::none);
  each_field(entry, 2, [&](pbf_reader& part) {
    if (part.tag() == 1) {
      feature.name = bytes_of(part);
      return;
    }
    each_field(bytes_of(part), 3, [&](pbf_reader& list) {
      set_kind(feature, static_cast<Kind>(list.tag()));
      each_field(bytes_of(list), 1, [&](pbf_reader& values) { add_values(values, feature); });
    });
  });
}

/// Fills the first of `features`, whose memory the next record reuses, and returns how many.
std::size_t parse_example(std::string_view payload, const RecordPlace& place,
                          std::vector<ExampleFeature>& features) {
  std::size_t count = 0;
  try {
    each_field(payload, 1, [&](pbf_reader& all) {
      each_field(bytes_of(all), 1, [&](pbf_reader& entry) {
        features.resize(std::max(features.size(), count + 1));
        parse_entry(bytes_of(entry), features[count++]);
      });
    });
  } catch (const Error& error) {
    fail("{}, record {}: it is not a tf.train.Example: {}. Write Examples.", place.file,
         place.record, std::string_view(error.what()));
  } catch (const protozero::exception&) {
    fail("{}, record {}: it is not a tf.train.Example, nor any protocol buffer. Write Examples.",
         place.file, place.record);
  }
  return count;
}

/// Calls `visit(payload, place)` for each record until that returns false.
template <class Visit>
void each_record(const Input& input, Visit visit) {
  const ByteStream stream = input.open();
  std::string block;
  std::size_t used = 0;
  const auto take = [&](std::size_t count) {
    if (block.size() - used < count) {
      block.erase(0, std::exchange(used, 0));
      block += read_up_to(stream, std::max<std::size_t>(count - block.size(), 1 << 16));
    }
    const std::string_view bytes = std::string_view(block).substr(used, count);
    used += bytes.size();
    return bytes;
  };
  for (RecordPlace place{input.name(), 1};; ++place.record) {
    const std::string_view header = take(record_header_bytes);
    if (header.empty()) {
      return;
    }
    const std::int64_t length = payload_bytes(header, place);
    if (!visit(checked_payload(take(length + checksum_bytes), length, place), place)) {
      return;
    }
  }
}

}  // namespace

void read_examples(const Input& input,
                   const std::function<void(const ExampleFeature&, std::int64_t)>& visit,
                   const std::function<bool(std::int64_t)>& end) {
  std::vector<ExampleFeature> features;
  each_record(input, [&](std::string_view payload, const RecordPlace& place) {
    const std::size_t count = parse_example(payload, place, features);
    for (std::size_t i = 0; i < count; ++i) {
      visit(features[i], place.record);
    }
    return end(place.record);
  });
}

struct RecordIndex {
  struct File {
    std::string name;
    std::int64_t first_record;
    Input::Places places;
  };
  /// Of a record's payload.
  using Extent = std::array<std::int64_t, 2>;

  void add(const Input& input) {
    if (input.format() != Input::Format::tfrecord && !input.is_empty()) {
      input.require_intact();
      fail("{}: this is not a TFRecord file, or its start is damaged. Check the path.",
           input.name());
    }
    const File& file = files.emplace_back(File{input.name(), records, input.at_any_place()});
    std::string block;  // Small records' headers are read many at a time.
    std::int64_t block_start = 0;
    std::int64_t offset = 0;
    for (RecordPlace place{file.name, 1}; offset < file.places.size; ++place.record, ++records) {
      if (offset - block_start + record_header_bytes > block.size()) {
        block_start = offset;
        block.resize(std::min<std::int64_t>(1 << 14, file.places.size - offset));
        file.places.read(offset, block);
      }
      const Extent extent{
          offset + std::int64_t{record_header_bytes},
          payload_bytes(std::string_view(block).substr(offset - block_start), place)};
      offset = extent[0] + extent[1] + std::int64_t{checksum_bytes};
      if (offset > file.places.size) {
        place.damaged("the file is truncated");
      }
      extents.append(bytes_of<std::int64_t>(extent));
    }
  }

  std::vector<File> files;
  Scratch extents;
  std::int64_t records = 0;
};

}  // namespace detail

TFRecords::TFRecords(const std::vector<std::string>& paths) {
  const auto index = std::make_shared<detail::RecordIndex>();
  for (const std::string& path : paths) {
    index->add(detail::Input::of_file(path));
  }
  index_ = index;
}

std::int64_t TFRecords::size() const { return index_->records; }

TFExample TFRecords::operator[](std::int64_t index) const {
  using detail::RecordIndex;
  if (index < 0 || index >= size()) {
    detail::fail("TFRecords: there is no record {} among {}. Count from 0.", index, size());
  }
  const RecordIndex::File& file = *std::prev(
      std::ranges::upper_bound(index_->files, index, {}, &RecordIndex::File::first_record));
  const detail::RecordPlace place{file.name, index - file.first_record + 1};
  RecordIndex::Extent extent{};
  index_->extents.read_at(index * std::int64_t{sizeof extent},
                          detail::writable_bytes_of<std::int64_t>(extent));
  std::string body(extent[1] + detail::checksum_bytes, '\0');
  file.places.read(extent[0], body);
  std::vector<detail::ExampleFeature> features;
  parse_example(checked_payload(body, extent[1], place), place, features);
  TFExample example;
  for (const detail::ExampleFeature& feature : features) {
    const std::string name(feature.name);
    if (feature.kind == detail::Kind::bytes) {
      example.bytes[name].assign(feature.bytes.begin(), feature.bytes.end());
    } else if (feature.kind != detail::Kind::none) {
      example.numbers[name] =
          feature.kind == detail::Kind::floats ? tensor(feature.floats) : tensor(feature.integers);
    }
  }
  return example;
}

}  // namespace tensorlite
