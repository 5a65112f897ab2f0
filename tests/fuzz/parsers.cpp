#include "parsers.h"

#include <tensorlite/tensorlite.h>

#include <stdexcept>

#include "images/idx.h"
#include "io/records.h"
#include "io/shards.h"
#include "strategy/job/sources.h"
#include "support/files.h"
#include "support/tables.h"

namespace tensorlite::test {
namespace {

const TempDir& scratch() {
  static const TempDir folder;
  return folder;
}

std::string golden(const std::string& path) { return read_file(source_path("tests/" + path)); }

template <class Refusal = Error, class Action>
bool passes(const Action& action) {
  try {
    static_cast<void>(action());
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

/// Whole or in small blocks, a table has the same cells.
bool accepts_table(std::string_view bytes) {
  const std::string path = scratch().write("table", bytes);
  Rows whole;
  Rows streamed;
  const bool accepted = passes([&] { whole = cells(read_csv(path)); });
  passes([&] { streamed = cells(stream_table({path}, {}, {.memory_bytes = 1 << 15}).load()); });
  if (whole != streamed) {
    throw std::logic_error("a stream has other cells than the whole table");
  }
  return accepted;
}

/// Bytes that are no file become one record, since chance will not find a checksum.
bool accepts_records(std::string_view bytes) {
  const std::string file =
      detail::starts_with_record(bytes) ? std::string(bytes) : detail::framed_record(bytes);
  return accepts_table(file) && passes([] { return TFRecords({scratch() / "table"})[0]; });
}

bool accepts_array(std::string_view bytes) {
  const std::string path = scratch().write("array", bytes);
  if (bytes.starts_with('\0')) {
    return passes<std::runtime_error>([&] { return examples::images::read_idx(path, 2); });
  }
  return passes([&] { return load_npy(path); }) && accepts_table(bytes);
}

bool accepts_model(std::string_view description) {
  scratch().write("model.safetensors", golden("train/golden/regressor-v1/model.safetensors"));
  scratch().write("model.json", description);
  return passes([] {
    const DNNRegressor model = DNNRegressor::load(scratch().path());
    RowPredictor predictor(model);
    static_cast<void>(predictor.predict(std::vector<Cell>(predictor.columns().size(), 1)));
    return model.predict(parse_csv("size,age,town\n1,,north\n-9,2,x\n"));
  });
}

bool accepts_stored(std::string_view bytes) {
  if (bytes.starts_with('{')) {
    return accepts_model(bytes);
  }
  const std::string path = scratch().write("stored", bytes);
  passes([&] { return detail::load_shards(path, std::string(bytes)); });
  passes([&] { return load_checkpoint(path); });
  return passes([&] { return load_safetensors(path); });
}

bool accepts_onnx(std::string_view bytes) {
  return passes([&] { return load_onnx(scratch().write("model.onnx", bytes)); });
}

/// Descriptions are only parsed: nothing is looked up or contacted.
bool accepts_cluster(std::string_view bytes) {
  const std::string text(bytes);
  const auto with = [](std::initializer_list<std::pair<const char*, const char*>> variables,
                       const auto& find) {
    for (const auto& variable : variables) {
      setenv(variable.first, variable.second, 1);
    }
    const bool accepted = passes(find);
    for (const auto& variable : variables) {
      unsetenv(variable.first);
    }
    return accepted;
  };
  with({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "2"}, {"SLURM_JOB_NODELIST", text.c_str()}},
       detail::job_from_ranks);
  return with({{"TF_CONFIG", text.c_str()}}, detail::job_from_tf_config) || passes([&] {
           return detail::job_from_cluster({.workers = detail::split_list(text)}, "");
         });
}

}  // namespace

const std::vector<Parser>& parsers() {
  using namespace std::string_literals;
  const auto first_record = [](const std::string& file) {
    return file.substr(detail::record_header_bytes, detail::little_endian<std::uint64_t>(file));
  };
  static const std::vector<Parser> all = {
      {"csv",
       accepts_table,
       {"a,b,c\n1.5,\"x \"\"y\"\"\nz\",2024-01-31T10:00:00+02:00\n,NA,\n",
        "Title\r\n\r\nn;d;t\r\n1.234,5 \x80;31.01.2024 1:05 PM;caf\xE9\r\n(2,5);1 Feb 2024;b\r\n",
        "\xFF\xFE"
        "a\0\t\0b\0\n\0"
        "4\0%\0\t\0"
        "2\0\n\0"s,
        "1,2\n3.5,4\n5,6\n7,8\n"}},
      {"tfrecord",
       accepts_records,
       {golden("data/golden/rows.tfrecord"), first_record(golden("data/golden/rows.tfrecord"))}},
      {"arrays",
       accepts_array,
       {golden("data/golden/f2.npy"), golden("data/golden/fortran.npy"),
        golden("data/golden/u8.npy"), "\0\0\x08\x02\0\0\0\x01\0\0\0\x02xy"s}},
      {"stored",
       accepts_stored,
       {golden("train/golden/regressor-v1/model.json"),
        golden("train/golden/regressor-v1/model.safetensors"),
        golden("train/golden/regressor-v1.ckpt")}},
      {"onnx",
       accepts_onnx,
       {golden("onnx/golden/attention.onnx"), golden("onnx/golden/branches.onnx")}},
      {"cluster",
       accepts_cluster,
       {"one.example:1, [::1]:2",
        R"({"cluster": {"chief": ["a.example:1"], "worker": ["b.example:2"], "ps": ["c.example:3"]},
            "task": {"type": "worker", "index": 0}})"}}};
  return all;
}

}  // namespace tensorlite::test
