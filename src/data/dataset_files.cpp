// The data sets whose rows stay on disk.

#include <tensorlite/data/dataset.h>
#include <tensorlite/io/tfrecord.h>

#include "core/fail.h"
#include "io/npy.h"
#include "io/utf8.h"

namespace tensorlite {

using detail::fail;

Dataset Dataset::from_npy(const std::vector<std::string>& paths) {
  if (paths.empty()) {
    fail("Dataset::from_npy: no files are named. Give one for each tensor.");
  }
  const auto arrays = std::make_shared<std::vector<detail::NpyArray>>();
  for (const std::string& path : paths) {
    detail::NpyArray& array = arrays->emplace_back(detail::Input::of_file(path, {}));
    if (array.shape().empty() || array.rows() != arrays->front().rows()) {
      fail("Dataset::from_npy: {} has the shape {} and {} has {}. Give each the rows along axis 0.",
           path, array.shape(), paths[0], arrays->front().shape());
    }
    array.prepare_to_gather();
  }
  return from_function(arrays->front().rows(), [arrays](const std::vector<std::int64_t>& rows) {
    Batch batch;
    for (const detail::NpyArray& array : *arrays) {
      batch.push_back(array.gather(rows));
    }
    return batch;
  });
}

Dataset Dataset::from_tfrecords(const std::vector<std::string>& paths,
                                const std::vector<std::string>& features) {
  if (features.empty()) {
    fail("Dataset::from_tfrecords: no features are named. Give one for each tensor.");
  }
  const TFRecords records(paths);
  return from_examples(records.size(), [records, features](std::int64_t index) {
    const TFExample example = records[index];
    Batch row;
    for (const std::string& name : features) {
      const auto found = example.numbers.find(name);
      if (found == example.numbers.end()) {
        fail(
            "Dataset::from_tfrecords: record {} has no numbers named {}. Check the name, or decode "
            "the records with TFRecords and Dataset::from_examples.",
            index, detail::shown(name));
      }
      row.push_back(found->second);
    }
    return row;
  });
}

}  // namespace tensorlite
