// Trains a small GPT on the characters of a text, scores it on the last tenth, and lets it write.

#include <tensorlite/tensorlite.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "common/program.h"
#include "language_model/model.h"
#include "language_model/text.h"

namespace examples::language_model {
namespace {

struct Settings {
  std::string text_file;
  Sizes sizes;
  std::string prompt;
  Sampling sampling;
  bool json = false;
};

void add_flags(CLI::App& app, Settings& settings) {
  const CLI::Range size(1, 100'000, "POSITIVE");
  Sizes& sizes = settings.sizes;
  app.add_option("TEXT_FILE", settings.text_file, "UTF-8 text, plain or packed with xz");
  app.add_option("--layers", sizes.layers)->check(size);
  app.add_option("--heads", sizes.heads, "They have to divide the width")->check(size);
  app.add_option("--width", sizes.width)->check(size);
  app.add_option("--context", sizes.context, "The characters that it sees at once")->check(size);
  app.add_option("--dropout", sizes.dropout)->check(CLI::Range(0.0, 1.0));
  app.add_option("--prompt", settings.prompt, "To go on from. Default: the text's first character");
  app.add_option("--generate", settings.sampling.count, "The characters to write after training")
      ->check(CLI::Range(0, 1'000'000'000));
  app.add_option("--temperature", settings.sampling.temperature, "0 takes the likeliest character")
      ->check(CLI::Range(0.0, 100.0));
  app.add_flag("--json", settings.json, "Print the results as one line of JSON");
}

void check_usage(const Settings& settings) {
  if (settings.text_file.empty()) {  // Not required above, since a parameter server needs none.
    throw CLI::RequiredError("TEXT_FILE");
  }
  if (settings.sizes.width % settings.sizes.heads != 0) {
    throw CLI::ValidationError("--width has to be a multiple of --heads");
  }
}

/// Nine tenths of the text, if they fill a window and leave a character to predict in the rest.
std::size_t training_length(const std::u32string& text, const Settings& settings) {
  const std::size_t needed = std::max<std::size_t>(((settings.sizes.context + 1) * 10 + 8) / 9, 11);
  if (text.size() < needed) {
    throw std::runtime_error(settings.text_file + " has " + std::to_string(text.size()) +
                             " characters, but training and validation need " +
                             std::to_string(needed) +
                             ". Give a longer text or a smaller --context.");
  }
  return text.size() * 9 / 10;
}

/// nanoGPT's settings for a CPU. Only matrices decay.
tl::TrainerOptions trainer_options(const Gpt& model, std::int64_t steps, const Flags& flags) {
  std::vector<tl::Tensor> vectors = model.parameters();
  std::erase_if(vectors, [](const tl::Tensor& parameter) { return parameter.dim() > 1; });
  return {.optimizer = tl::optim::AdamW{.learning_rate = 1e-3, .beta2 = 0.99, .weight_decay = 0.1},
          .strategy = flags.strategy,
          .schedule =
              tl::optim::CosineSchedule{
                  .total_steps = steps, .warmup_steps = steps / 20, .final_factor = 0.1},
          .clip_norm = 1,
          .groups = {{.parameters = vectors, .weight_decay = 0}}};
}

/// The mean loss of all targets in `data`, in nats.
double mean_loss(const tl::Trainer& trainer, const tl::Dataset& data, const Flags& flags) {
  double sum = 0;
  double count = 0;
  score_share(data, flags, [&](const tl::Batch& batch) {
    sum += tl::cross_entropy(trainer.predict(batch[0]).flatten(0, 1), batch[1].flatten(),
                             {.ignore_index = no_token, .reduction = tl::Reduction::sum})
               .item();
    count += tl::sum(batch[1] != no_token).item();
  });
  const std::vector<double> all = total({sum, count}, flags);
  return all[0] / all[1];
}

void run(const Flags& flags, const Settings& settings) {
  check_usage(settings);
  const std::u32string text = read_text(settings.text_file);
  const std::size_t split = training_length(text, settings);
  const Alphabet alphabet(text);
  const std::vector<std::int64_t> prompt = alphabet.encode(
      settings.prompt.empty() ? text.substr(0, 1) : from_utf8(settings.prompt, "--prompt"));
  const std::int64_t context = settings.sizes.context;
  const tl::Dataset training =
      windows(alphabet.encode(text.substr(0, split)), context, 1).shuffle().batch(flags.batch_size);
  const tl::Dataset validation =
      windows(alphabet.encode(text.substr(split)), context, context).batch(flags.batch_size);

  const Gpt model(alphabet.size(), settings.sizes);
  tl::Trainer trainer(model, loss, trainer_options(model, flags.total_steps(training), flags));
  const tl::FitProgress done = train(trainer, training, flags);
  const double validation_loss = mean_loss(trainer, validation, flags);
  if (!flags.strategy.is_chief()) {
    return;
  }

  tl::manual_seed(flags.seed);
  const std::string sample =
      alphabet.decode(prompt) + alphabet.decode(generate(model, prompt, settings.sampling));
  if (settings.json) {
    std::cout << nlohmann::ordered_json{{"steps", done.steps},
                                        {"seconds", done.seconds},
                                        {"validation_loss", validation_loss},
                                        {"sample", sample}}
              << '\n';
  } else {
    std::cout << std::fixed << std::setprecision(4) << "validation loss " << validation_loss
              << " on " << text.size() - split << " characters\n\n"
              << sample << '\n';
  }
}

}  // namespace
}  // namespace examples::language_model

int main(int argc, char** argv) {
  namespace lm = examples::language_model;
  lm::Settings settings;
  return examples::run_program(
      {.description = "Trains a small GPT on the characters of a text, and lets it write.",
       .defaults = {.batch_size = 12, .steps = 2000, .checkpoint_every = 250},
       .run = [&](const examples::Flags& flags) { lm::run(flags, settings); },
       .add_flags = [&](CLI::App& app) { lm::add_flags(app, settings); }},
      argc, argv);
}
