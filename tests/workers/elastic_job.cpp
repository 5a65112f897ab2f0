// One process of a job whose workers come and go. The chief prints a hash of its trainer's state.
// Usage: elastic_job MODEL [WORKER:STEP:SIGNAL]... In its first life, that worker gets the signal
// in that step's loss. The chief goes slowly until all of them are back, if they can come back.

#include <tensorlite/tensorlite.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "io/hash.h"

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

constexpr std::int64_t steps = 60;

int count_in(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : 0;
}

/// A width of 600 is sliced.
nn::Sequential network(std::int64_t width) {
  return nn::Sequential{nn::Linear(6, width), nn::BatchNorm(width),     nn::Tanh(),
                        nn::Dropout(0.1),     nn::Linear(width, width), nn::Tanh(),
                        nn::Linear(width, 1)};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string kind = argv[1];
  const bool is_job = std::getenv("TENSORLITE_TASK_ID") != nullptr;
  const tl::Strategy strategy = tl::make_strategy(
      "auto", {.threads = 1,
               .compression = is_job && kind == "powersgd" ? kind : "none",
               .peer_timeout_seconds = 2,
               .on_message = [](const std::string& words) { std::cerr << words + '\n'; }});
  tl::manual_seed(1);
  const tl::Tensor x = tl::randn({960, 6});
  const tl::Dataset data =
      tl::Dataset::from_tensors({x, tl::sin(tl::sum(x, 1, true))}).shuffle(1).batch(192);
  const auto plain = [](const nn::Sequential& net, const tl::Batch& b) {
    return tl::mse_loss(net(b[0]), b[1]);
  };
  nn::Sequential teacher = network(8);
  tl::Trainer teaching(teacher, plain, {.strategy = strategy});
  tl::fit(teaching, data, {.steps = 3});
  teacher.eval();

  std::optional<tl::Trainer> trainer;
  const auto loss = [&](const nn::Sequential& net, const tl::Batch& batch) {
    for (int index = 2; index < argc && count_in("TENSORLITE_RESTARTS") == 0; ++index) {
      int worker = 0;
      int step = 0;
      int signal = 0;
      std::sscanf(argv[index], "%d:%d:%d", &worker, &step, &signal);
      if (worker == strategy.worker_index() && step == trainer->steps()) {
        std::raise(signal);
      }
    }
    if (trainer->steps() == steps - 1) {
      std::cerr << "took the last step\n";
    }
    return plain(net, {batch[0], kind == "taught" ? teacher(batch[0]).detach() : batch[1]});
  };
  trainer.emplace(network(kind == "small" ? 16 : 600), loss,
                  tl::TrainerOptions{.strategy = strategy,
                                     .clip_norm = 0.5,
                                     .average_decay = 0.9,
                                     .accumulate_steps = kind == "accumulated" ? 7 : 1});
  const auto after_step = [&](const tl::StepResult& step) {
    if (strategy.is_chief() && step.step % 10 == 0) {
      static_cast<void>(trainer->state_dict());  // As for a checkpoint.
    }
    const std::vector<std::string> notes = trainer->report().notes;
    const auto has = [&](const char* words) {
      return std::ranges::count_if(
          notes, [&](const std::string& note) { return note.find(words) != std::string::npos; });
    };
    if (count_in("TENSORLITE_RESTARTS_LEFT") > 0 && strategy.is_chief() &&
        has("is lost") > has("caught up")) {
      std::this_thread::sleep_for(std::chrono::milliseconds(kind == "taught" ? 40 : 200));
    }
    return true;
  };
  tl::fit(*trainer, data, {.steps = steps, .after_step = after_step});
  std::uint64_t hash = 0;
  for (const auto& entry : trainer->state_dict()) {
    hash = tl::detail::hash_of(entry.second, hash);
  }
  if (strategy.is_chief()) {
    std::cout << (kind == "powersgd"
                      ? std::to_string(trainer->evaluate({x, tl::sin(tl::sum(x, 1, true))}).item())
                      : std::to_string(hash))
              << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
