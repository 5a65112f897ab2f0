// Times AdamW steps of MiniLM, for imported_step.py.
//   imported_step ENCODER.onnx imported|written|recomputed THREADS ROWS STEPS LENGTH...
// The lengths take turns. It prints the seconds for each token, and the peak memory in bytes.

#include <sys/resource.h>
#include <tensorlite/tensorlite.h>

#include <chrono>
#include <iostream>

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

namespace {

constexpr std::int64_t words = 30'522;
constexpr std::int64_t width = 384;
constexpr std::int64_t heads = 12;

struct Layer : nn::Module<Layer> {
  [[nodiscard]] tl::Tensor forward(const tl::Tensor& x, const tl::Tensor& mask) const {
    const auto by_head = [&](std::size_t index) {
      return linears[index](x).reshape({x.size(0), x.size(1), heads, -1}).transpose(1, 2);
    };
    const tl::Tensor seen =
        tl::scaled_dot_product_attention(by_head(0), by_head(1), by_head(2), {mask, 0.1});
    const tl::Tensor y =
        norms[0](x + tl::dropout(linears[3](seen.transpose(1, 2).flatten(2)), 0.1));
    return norms[1](y + tl::dropout(linears[5](tl::gelu(linears[4](y))), 0.1));
  }
  void members(nn::Members& members) {
    members.module("linears", linears);
    members.module("norms", norms);
  }

  nn::ModuleList<nn::Linear> linears{{width, width}, {width, width},     {width, width},
                                     {width, width}, {width, 4 * width}, {4 * width, width}};
  nn::ModuleList<nn::LayerNorm> norms{nn::LayerNorm(width), nn::LayerNorm(width)};
};

struct Written : nn::Module<Written> {
  explicit Written(bool again) : recomputes(again) { layers.resize(6); }

  [[nodiscard]] tl::Tensor forward(const tl::Tensor& ids, const tl::Tensor& mask) const {
    tl::Tensor x = tables[0](ids) + tables[1].weight[0] + tables[2].weight.slice(0, 0, ids.size(1));
    x = tl::dropout(norm(x), 0.1);
    const tl::Tensor shown = (mask > 0).reshape({mask.size(0), 1, 1, -1});
    for (const Layer& layer : layers) {
      x = recomputes ? tl::recompute(layer, x, shown) : layer(x, shown);
    }
    return x;
  }
  void members(nn::Members& members) {
    members.module("tables", tables);
    members.module("norm", norm);
    members.module("layers", layers);
  }

  bool recomputes;
  nn::ModuleList<nn::Embedding> tables{{words, width}, {2, width}, {512, width}};
  nn::LayerNorm norm{width};
  nn::ModuleList<Layer> layers;
};

template <class Model>
void time_steps(const Model& model, const std::vector<std::int64_t>& numbers) {
  const auto loss = [](const Model& net, const tl::Batch& batch) {
    return tl::cross_entropy(tl::mean(net(batch[0], batch[1]), 1), batch[2]);
  };
  tl::Trainer trainer(model, loss,
                      {.optimizer = tl::optim::AdamW{.learning_rate = 2e-5},
                       .strategy = tl::make_strategy("auto", {.threads = numbers.at(0)})});
  const auto step = [&, rows = numbers.at(1)](std::int64_t length) {
    trainer.step({tl::randint(1000, words, {rows, length}), tl::ones({rows, length}, tl::int64),
                  tl::randint(0, 2, {rows})});
    return static_cast<double>(rows * length);
  };
  // Only the first length is warm: any other's program is built while the clock runs.
  step(numbers.at(3));
  step(numbers.at(3));
  const auto start = std::chrono::steady_clock::now();
  double tokens = 0;
  for (std::int64_t index = 0; index < numbers[2]; ++index) {
    tokens += step(numbers[3 + index % (numbers.size() - 3)]);
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << seconds.count() / tokens << ' ' << usage.ru_maxrss * 1024 << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  std::vector<std::int64_t> numbers;
  for (std::size_t index = 3; index < arguments.size(); ++index) {
    numbers.push_back(std::stoll(arguments[index]));
  }
  arguments.at(2) == "imported" ? time_steps(tl::load_onnx(arguments[1]), numbers)
                                : time_steps(Written(arguments[2] == "recomputed"), numbers);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
