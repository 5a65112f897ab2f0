#include <tensorlite/tensorlite.h>

#include "strategy/outcome.h"

namespace tensorlite::test {
namespace {

/// The last is a short batch, with fewer blocks than there are replicas.
std::int64_t rows_at(std::int64_t step, std::int64_t full) {
  return step % 4 == 3 ? full / 5 : full;
}

template <class Model, class Loss, class Draw>
StateDict train(const Model& model, const Loss& loss, const TrainerOptions& options,
                std::int64_t rows, const Draw& draw) {
  Trainer trainer(model, loss, options);
  return train_to_outcome(trainer, model.named_parameters(),
                          [&](std::int64_t step) -> Batch { return draw(rows_at(step, rows)); });
}

constexpr optim::AdamW adam{.learning_rate = 1e-3, .epsilon = 0.01};

Tensor squared_error(const nn::Sequential& model, const Batch& batch) {
  return mse_loss(model(batch[0]), batch[1]);
}

auto regression(std::int64_t inputs, DType dtype = float32) {
  return [=](std::int64_t rows) -> Batch {
    return {randn({rows, inputs}).to(dtype), randn({rows, 1}).to(dtype)};
  };
}

/// Large enough that zeros are skipped, threads share an op, and workers update only their slices.
StateDict run_wide(const Strategy& strategy) {
  manual_seed(1);
  const nn::Sequential model{nn::Linear(70, 530),  nn::ReLU(), nn::Dropout(0.1),
                             nn::Linear(530, 470), nn::ReLU(), nn::Linear(470, 1)};
  return train(model, squared_error,
               {.optimizer = adam, .strategy = strategy, .clip_norm = 0.1, .average_decay = 0.9},
               270, regression(70));
}

/// So many rows that each replica takes them a tile at a time.
StateDict run_tiled(const Strategy& strategy) {
  manual_seed(1);
  const nn::Sequential model{nn::Linear(9, 48), nn::GELU(), nn::LayerNorm(48), nn::Linear(48, 1)};
  return train(model, squared_error, {.optimizer = adam, .strategy = strategy}, 2111,
               regression(9));
}

StateDict run_float64(const Strategy& strategy) {
  manual_seed(1);
  const nn::Sequential model =
      nn::Sequential{nn::Linear(21, 37), nn::ReLU(), nn::Linear(37, 1)}.to(float64);
  return train(model, squared_error, {.optimizer = adam, .strategy = strategy, .clip_norm = 0.1},
               300, regression(21, float64));
}

StateDict run_second_derivatives(const Strategy& strategy) {
  manual_seed(1);
  const nn::Sequential model{nn::Linear(2, 20), nn::Tanh(), nn::Linear(20, 20), nn::Tanh(),
                             nn::Linear(20, 1)};
  const auto loss = [](const nn::Sequential& net, const Batch& batch) {
    const Tensor points = batch[0].detach().set_requires_grad();
    const Tensor slopes = grad(sum(net(points)), {points}, {.create_graph = true})[0];
    const Tensor bends = grad(sum(slopes.slice(1, 0, 1)), {points}, {.create_graph = true})[0];
    return mse_loss(slopes.slice(1, 1, 2) - bends.slice(1, 0, 1), batch[1]);
  };
  return train(model, loss, {.optimizer = adam, .strategy = strategy}, 300, regression(2));
}

/// Its head is tied to its embedding, and a second table is larger than a batch.
struct LanguageModel : nn::Module<LanguageModel> {
  explicit LanguageModel(bool is_batch_first)
      : batch_first(is_batch_first),
        layer(16, 2, {.dim_feedforward = 24, .activation = gelu, .batch_first = batch_first}) {}

  bool batch_first;
  nn::Embedding words{23, 16};
  nn::Embedding topics{700, 16};
  nn::TransformerEncoderLayer layer;

  void members(nn::Members& members) {
    members.module("words", words);
    members.module("topics", topics);
    members.module("layer", layer);
  }
  [[nodiscard]] Tensor loss(const Batch& batch) const {
    const Tensor x = 0.3 * (words(batch[0]) + topics(batch[1]));
    const Tensor y = batch_first ? layer(x, nn::EncoderCall{.is_causal = true})
                                 : layer(x.transpose(0, 1)).transpose(0, 1);
    return cross_entropy(linear(y, words.weight).flatten(0, 1), batch[2].flatten());
  }
};

StateDict run_transformer(const Strategy& strategy, bool batch_first) {
  manual_seed(1);
  return train(
      LanguageModel(batch_first),
      [](const LanguageModel& model, const Batch& batch) { return model.loss(batch); },
      {.optimizer = adam, .strategy = strategy, .clip_norm = 0.5}, 21,
      [](std::int64_t rows) -> Batch {
        return {randint(0, 23, {rows, 40}), randint(0, 700, {rows, 1}), randint(0, 23, {rows, 40})};
      });
}

struct ResNet : nn::Module<ResNet> {
  nn::Sequential stem{nn::Conv2d(3, 16, 3, {.padding = 1}), nn::BatchNorm(16), nn::ReLU()};
  nn::Sequential block{nn::Conv2d(16, 32, 3, {.stride = 2, .padding = 1}),
                       nn::BatchNorm(32),
                       nn::ReLU(),
                       nn::Conv2d(32, 32, 3, {.padding = 1, .groups = 32}),
                       nn::Conv2d(32, 32, 1),
                       nn::BatchNorm(32)};
  nn::Conv2d shortcut{16, 32, 1, {.stride = 2}};
  nn::Linear head{32, 4};

  void members(nn::Members& members) {
    members.module("stem", stem);
    members.module("block", block);
    members.module("shortcut", shortcut);
    members.module("head", head);
  }
  [[nodiscard]] Tensor forward(const Tensor& images) const {
    const Tensor x = stem(images);
    return head(mean(relu(block(x) + shortcut(x)), {2, 3}));
  }
};

StateDict run_resnet(const Strategy& strategy) {
  manual_seed(1);
  return train(
      ResNet(),
      [](const ResNet& model, const Batch& batch) {
        return cross_entropy(model(batch[0]), batch[1]);
      },
      {.optimizer = scenario_optimizer, .strategy = strategy}, 13,
      [](std::int64_t rows) -> Batch {
        return {randn({rows, 3, 12, 12}), randint(0, 4, {rows})};
      });
}

/// A table that is large enough to be dealt out among servers, beside a layer that is sliced.
struct Recommender : nn::Module<Recommender> {
  nn::Embedding items{3000, 24, {.sparse = true}};
  nn::Sequential top{nn::Linear(24, 520), nn::ReLU(), nn::Linear(520, 520), nn::Linear(520, 1)};

  void members(nn::Members& members) {
    members.module("items", items);
    members.module("top", top);
  }
};

StateDict run_recommender(const Strategy& strategy) {
  manual_seed(1);
  return train(
      Recommender(),
      [](const Recommender& model, const Batch& batch) {
        return mse_loss(model.top(mean(model.items(batch[0]), 1)), batch[1]);
      },
      {.optimizer = adam, .strategy = strategy, .clip_norm = 0.05, .accumulate_steps = 2}, 150,
      [](std::int64_t rows) -> Batch {
        return {(pow(rand({rows, 3}), 3) * 2999).to(int64), randn({rows, 1})};
      });
}

}  // namespace

std::vector<ModelScenario> network_scenarios() {
  return {{"wide", run_wide},
          {"tiled", run_tiled},
          {"float64", run_float64},
          {"second_derivatives", run_second_derivatives},
          {"transformer", [](const Strategy& strategy) { return run_transformer(strategy, true); }},
          {"positions_first",
           [](const Strategy& strategy) { return run_transformer(strategy, false); }},
          {"resnet", run_resnet},
          {"recommender", run_recommender}};
}

}  // namespace tensorlite::test
