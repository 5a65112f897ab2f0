#include "images/fashion.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "images/idx.h"

namespace examples::images {

namespace fs = std::filesystem;
namespace tl = tensorlite;

namespace {

fs::path find_file(const fs::path& folder, const std::string& name) {
  for (const fs::path& path : {folder / (name + ".gz"), folder / name}) {
    if (fs::exists(path)) {
      return path;
    }
  }
  throw std::runtime_error(
      "there is no " + name + ".gz in " + folder.string() + ". To get Fashion-MNIST, run\n" +
      "  sudo apt-get install dataset-fashion-mnist\n" + "which puts it in " + packaged_folder +
      ", or download the four files in data/fashion of\n" +
      "https://github.com/zalandoresearch/fashion-mnist and name their folder with --data_dir.");
}

/// Pixels stay bytes until the model reads them: a quarter of the memory, and of what a GPU is
/// sent.
tl::Batch load_rows(const IdxArray& images, const IdxArray& labels,
                    const std::vector<std::int64_t>& rows) {
  const std::int64_t pixels = images.shape[1] * images.shape[2];
  std::vector<std::uint8_t> x(rows.size() * pixels);
  auto next = x.begin();
  std::vector<std::int64_t> y;
  for (const std::int64_t row : rows) {
    next = std::copy_n(images.values.begin() + row * pixels, pixels, next);
    y.push_back(labels.values[row]);
  }
  return {tl::tensor(x, {std::ssize(rows), 1, images.shape[1], images.shape[2]}), tl::tensor(y)};
}

}  // namespace

tl::Dataset read_images(const fs::path& folder, const std::string& part) {
  const fs::path image_file = find_file(folder, part + "-images-idx3-ubyte");
  const fs::path label_file = find_file(folder, part + "-labels-idx1-ubyte");
  const auto images = std::make_shared<const IdxArray>(read_idx(image_file, 3));
  const auto labels = std::make_shared<const IdxArray>(read_idx(label_file, 1));

  const std::int64_t count = images->shape[0];
  if (images->values.empty()) {
    throw std::runtime_error(image_file.string() + " has no pixels. Get a fresh copy of the file.");
  }
  if (count != labels->shape[0]) {
    throw std::runtime_error(image_file.string() + " has " + std::to_string(count) +
                             " images, but " + label_file.string() + " has " +
                             std::to_string(labels->shape[0]) +
                             " labels. Use two files that belong together.");
  }
  if (const int largest = std::ranges::max(labels->values); largest >= classes) {
    throw std::runtime_error(label_file.string() + " has the label " + std::to_string(largest) +
                             ", but there are only " + std::to_string(classes) +
                             " classes. Get a fresh copy of the file.");
  }
  return tl::Dataset::from_function(count, [images, labels](const std::vector<std::int64_t>& rows) {
    return load_rows(*images, *labels, rows);
  });
}

}  // namespace examples::images
