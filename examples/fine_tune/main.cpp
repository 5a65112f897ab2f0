// Fine-tunes a sentence encoder from Hugging Face to tell five-star reviews from the others, and
// exports it. export.py makes its folder.

#include <tensorlite/tensorlite.h>

#include <iostream>

#include "common/program.h"

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

struct Classifier : nn::Module<Classifier> {
  Classifier(tl::OnnxModel pretrained, std::int64_t width)
      : encoder(std::move(pretrained)), head(width, 2) {}

  /// The logits, from the mean over each review's tokens.
  [[nodiscard]] tl::Tensor forward(const tl::Tensor& ids, const tl::Tensor& mask) const {
    const tl::Tensor weights = (mask / tl::sum(mask, 1, true)).unsqueeze(2);
    return head(tl::sum(encoder(ids, mask) * weights, 1));
  }
  void members(nn::Members& members) {
    members.module("encoder", encoder);
    members.module("head", head);
  }

  tl::OnnxModel encoder;
  nn::Linear head;
};

/// Rows of tokens, their mask and a label, each as long as its review.
tl::Dataset reviews(const tl::StateDict& all) {
  const auto lengths = tl::sum(all.at("mask"), 1).to_vector<std::int64_t>();
  return tl::Dataset::from_sequences({lengths, lengths}, [all, lengths](std::int64_t row) {
    return tl::Batch{all.at("ids")[row].slice(0, 0, lengths[row]),
                     all.at("mask")[row].slice(0, 0, lengths[row]), all.at("labels")[row]};
  });
}

void run(const examples::Flags& flags) {
  const tl::StateDict train = tl::load_safetensors(flags.data_dir / "train.safetensors").tensors;
  const tl::StateDict test = tl::load_safetensors(flags.data_dir / "test.safetensors").tensors;
  const std::vector<tl::Tensor> example{test.at("ids").slice(0, 0, 1),
                                        test.at("mask").slice(0, 0, 1)};
  const tl::OnnxModel encoder = tl::load_onnx(flags.data_dir / "encoder.onnx");
  const Classifier model(encoder, encoder.run(example)[0].size(-1));

  const tl::Dataset data = reviews(train).shuffle().batch_by_length(flags.batch_size);
  const std::int64_t steps = flags.total_steps(data);
  const auto loss = [](const Classifier& net, const tl::Batch& batch) {
    return tl::cross_entropy(net(batch[0], batch[1]), batch[2]);
  };
  tl::Trainer trainer(
      model, loss,
      {.optimizer = tl::optim::AdamW{.learning_rate = 1e-4},
       .strategy = flags.strategy,
       .schedule = tl::optim::LinearSchedule{.total_steps = steps, .warmup_steps = steps / 10},
       .clip_norm = 1,
       .groups = {{.parameters = model.head.parameters(), .learning_rate = 1e-3}}});
  examples::train(trainer, data, flags);

  std::vector<double> sums(3);
  examples::score_share(reviews(test).batch_by_length(64), flags, [&](const tl::Batch& batch) {
    const tl::Tensor logits = trainer.predict(batch[0], batch[1]);
    sums[0] += static_cast<double>(batch.rows());
    sums[1] += tl::cross_entropy(logits, batch[2], {.reduction = tl::Reduction::sum}).item();
    sums[2] += tl::sum(tl::argmax(logits, 1) == batch[2]).item();
  });
  sums = examples::total(sums, flags);
  if (flags.strategy.is_chief()) {
    const std::filesystem::path path = flags.data_dir / "tuned.onnx";
    tl::export_onnx(
        model, example, path,
        {.input_names = {"ids", "mask"}, .output_names = {"logits"}, .any_length = true});
    std::cout << "test log loss " << sums[1] / sums[0] << ", accuracy " << sums[2] / sums[0]
              << "\nwrote " << path.string() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_program({"Fine-tunes an ONNX sentence encoder on reviews.",
                                {.data_dir = "data/fine_tune", .batch_size = 16, .epochs = 1},
                                run},
                               argc, argv);
}
