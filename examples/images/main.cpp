// Trains a small Inception-style network on Fashion-MNIST and reports its test accuracy.

#include <tensorlite/tensorlite.h>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>

#include "common/program.h"
#include "images/fashion.h"
#include "images/model.h"

namespace examples::images {
namespace {

void print_accuracy(const tl::Trainer& trainer, const tl::Dataset& data, const Flags& flags) {
  double correct = 0;
  double count = 0;
  score_share(data, flags, [&](const tl::Batch& batch) {
    correct += tl::sum(tl::argmax(trainer.predict(scaled(batch[0])), 1) == batch[1]).item();
    count += static_cast<double>(batch.rows());
  });
  const std::vector<double> all = total({correct, count}, flags);
  if (flags.strategy.is_chief()) {
    std::cout << std::fixed << std::setprecision(2) << "test accuracy " << 100 * all[0] / all[1]
              << "% on " << std::llround(all[1]) << " images\n";
  }
}

/// Finds out before the training, not after it, that the test images are of another size.
void check_same_size(const Flags& flags, const tl::Dataset& training, const tl::Dataset& test) {
  const auto size = [](const tl::Dataset& data) {
    return data.epoch(0).next().value()[0][0].shape();
  };
  if (size(training) != size(test)) {
    throw std::runtime_error("in " + std::string(flags.data_dir) +
                             ", train-images-idx3-ubyte has images of " +
                             to_string(size(training)) + " but t10k-images-idx3-ubyte of " +
                             to_string(size(test)) + ". Get fresh copies of the files.");
  }
}

void run(const Flags& flags) {
  const tl::Dataset training =
      read_images(flags.data_dir, "train").shuffle().batch(flags.batch_size).prefetch();
  const tl::Dataset test = read_images(flags.data_dir, "t10k").batch(flags.batch_size);
  check_same_size(flags, training, test);

  const std::int64_t steps = flags.total_steps(training);
  tl::Trainer trainer(
      make_model(classes),
      [](const nn::Sequential& model, const tl::Batch& batch) {
        return loss(model, {scaled(batch[0]), batch[1]});
      },
      {.optimizer = tl::optim::AdamW{.learning_rate = 0.008, .beta2 = 0.99, .weight_decay = 0.05},
       .strategy = flags.strategy,
       .schedule = tl::optim::LinearSchedule{.total_steps = steps, .warmup_steps = steps / 10}});
  train(trainer, training, flags);
  print_accuracy(trainer, test, flags);
}

}  // namespace
}  // namespace examples::images

int main(int argc, char** argv) {
  return examples::run_program(
      {.description = "Trains a small Inception-style network on Fashion-MNIST.",
       .defaults = {.data_dir = examples::images::packaged_folder, .batch_size = 64, .epochs = 5},
       .run = examples::images::run},
      argc, argv);
}
