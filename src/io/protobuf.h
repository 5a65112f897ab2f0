#pragma once

// Protocol buffers, through protozero.

#include <string_view>

#define PROTOZERO_USE_VIEW std::string_view
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "core/fail.h"

namespace tensorlite::detail {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

/// The reader, if its field is of this type. protozero itself only asserts that.
inline pbf_reader& expecting(pbf_wire_type type, pbf_reader& field) {
  if (field.wire_type() != type) {
    fail("a field holds a value of another type");
  }
  return field;
}

[[nodiscard]] inline std::string_view bytes_of(pbf_reader& field) {
  return expecting(pbf_wire_type::length_delimited, field).get_view();
}

[[nodiscard]] inline std::int64_t integer_of(pbf_reader& field) {
  return expecting(pbf_wire_type::varint, field).get_int64();
}

/// These append the one value of a repeated field, or all that are packed in it.
template <class Values>
void append_integers(pbf_reader& field, Values& values) {
  if (field.wire_type() != pbf_wire_type::length_delimited) {
    values.push_back(integer_of(field));
    return;
  }
  for (const std::int64_t value : field.get_packed_int64()) {
    values.push_back(value);
  }
}

template <class Values>
void append_floats(pbf_reader& field, Values& values) {
  if (field.wire_type() != pbf_wire_type::length_delimited) {
    values.push_back(expecting(pbf_wire_type::fixed32, field).get_float());
    return;
  }
  for (const float value : field.get_packed_float()) {
    values.push_back(value);
  }
}

}  // namespace tensorlite::detail
