#include "strategy/conformance.h"

#include <tensorlite/autograd/custom_op.h>
#include <tensorlite/autograd/recompute.h>
#include <tensorlite/core/creation.h>
#include <tensorlite/core/random.h>
#include <tensorlite/nn/layers.h>
#include <tensorlite/nn/losses.h>
#include <tensorlite/nn/normalization.h>
#include <tensorlite/train/trainer.h>

#include <cmath>

#include "muon/muon.h"
#include "strategy/outcome.h"
#include "strategy/strategy_impl.h"
#include "support/matchers.h"
#include "support/replicas.h"

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
constexpr std::int64_t steps = 12;
/// Enough blocks for eight replicas, of several sizes.
constexpr std::int64_t usual_rows = 263;
constexpr std::int64_t width = 12;
constexpr std::int64_t outputs = 3;

/// The layers of all scenarios. Each leaves some unused.
struct Net : nn::Module<Net> {
  nn::Linear input{5, width};
  nn::Linear hidden{width, width};
  nn::Linear tied{width, width};
  nn::Linear head{width, outputs};
  nn::Dropout drop{0.25};
  nn::BatchNorm batch_norm{width, {.epsilon = 0.1}};
  nn::LayerNorm layer_norm{width};
  nn::Embedding table{40, width, {.sparse = true}};

  Net() { tied.weight = hidden.weight; }
  void members(nn::Members& members) {
    members.module("input", input);
    members.module("hidden", hidden);
    members.module("tied", tied);
    members.module("head", head);
    members.module("drop", drop);
    members.module("batch_norm", batch_norm);
    members.module("layer_norm", layer_norm);
    members.module("table", table);
  }
};

enum Column : std::size_t { features, targets, labels, mask, tokens, row_numbers };

Batch draw_batch(std::int64_t rows) {
  const Tensor x = randn({rows, 5});
  const Tensor numbers = arange(rows);
  // The mask keeps the first row, and more of the early rows than of the late ones.
  return {x,
          sin(x.slice(1, 0, outputs)) + 0.5,
          argmax(x.slice(1, 2), 1),
          (rand({rows}) * rows >= numbers).to(float32),
          randint(0, 30, {rows}),
          numbers};
}

/// A host op that maps each element of its first input, given the input's rows.
HostOp row_wise(std::string name,
                std::function<float(float x, std::int64_t row, const Tensors&)> map) {
  return {.name = std::move(name),
          .kernel =
              [map = std::move(map)](const Tensors& in, const Tensor& out) {
                for (std::int64_t i = 0; i < out.numel(); ++i) {
                  out.data<float>()[i] = map(in[0].data<const float>()[i], i / out.size(1), in);
                }
              },
          .rows = RowRule::kept};
}

Tensor host_sine(const Tensor& x, RowRule rule) {
  HostOp op =
      row_wise("sine", [](float value, std::int64_t, const Tensors&) { return std::sin(value); });
  op.backward = [](const Tensors& in, const Tensor&, const Tensor& g) {
    return Tensors{g * cos(in[0])};
  };
  op.rows = rule;
  return op({x});
}

/// The sum over the rows of `x` [rows, width], each times the shared `scale` [width].
Tensor host_scaled_total(const Tensor& x, const Tensor& scale) {
  const HostOp op{.name = "scaled_total",
                  .shape = [](const std::vector<TensorSpec>& in) { return in[1]; },
                  .kernel =
                      [](const Tensors& in, const Tensor& out) {
                        auto* total = out.data<float>();
                        std::fill_n(total, width, 0.0F);
                        for (std::int64_t i = 0; i < in[0].numel(); ++i) {
                          total[i % width] +=
                              in[0].data<const float>()[i] * in[1].data<const float>()[i % width];
                        }
                      },
                  .backward =
                      [](const Tensors& in, const Tensor&, const Tensor& g) {
                        return Tensors{(g * in[1]).expand(in[0].shape()), g * sum(in[0], 0)};
                      },
                  .rows = RowRule::summed,
                  .shared_inputs = {1}};
  return op({x, scale});
}

const CustomOp damped{.name = "damped",
                      .forward = [](const Tensors& in) { return tanh(in[0]); },
                      .backward = [](const Tensors&, const Tensor& y,
                                     const Tensor& g) { return Tensors{g * (1 - 0.5 * y * y)}; }};

/// What a scenario's body sees: the model, the first layer's output and the batch.
struct Context {
  const Net& net;
  const Tensor& x;
  const Batch& batch;
  std::int64_t step;
};

using Body = Tensor (*)(const Context&);
using Loss = Tensor (*)(const Tensor& output, const Batch&);

Tensor plain_body(const Context& c) { return tanh(c.net.hidden(c.x)); }
Tensor mean_loss(const Tensor& output, const Batch& batch) {
  return mse_loss(output, batch[targets]);
}

struct Scenario {
  const char* name;
  Body body = plain_body;
  Loss loss = mean_loss;
  std::int64_t fewest_rows = 1;
  std::optional<double> clip_norm{};
  std::int64_t accumulate_steps = 1;
  bool has_own_optimizer = false;
};

const Scenario scenarios[] = {
    {.name = "mean"},
    {.name = "two_dropouts",
     .body = [](const Context& c) { return c.net.drop(tanh(c.net.hidden(c.net.drop(c.x)))); }},
    {.name = "batch_norm",
     .body = [](const Context& c) { return tanh(c.net.batch_norm(c.x)); },
     .fewest_rows = 2},
    {.name = "layer_norm", .body = [](const Context& c) { return c.net.layer_norm(c.x); }},
    {.name = "tied", .body = [](const Context& c) { return tanh(c.net.tied(plain_body(c))); }},
    {.name = "sometimes_unused",
     .body = [](const Context& c) { return c.step % 3 == 1 ? plain_body(c) : c.x; }},
    {.name = "sparse_embedding",
     .body = [](const Context& c) { return c.x * c.net.table(c.batch[tokens]); }},
    {.name = "sparse_embedding_for_all_rows",
     .body = [](const Context& c) { return tanh(c.x + c.net.table(tensor({3}))); }},
    {.name = "noise", .body = [](const Context& c) { return c.x + 0.1 * randn_like(c.x); }},
    {.name = "clipping", .clip_norm = 0.1},
    {.name = "accumulation", .accumulate_steps = 3},
    {.name = "own_optimizer",
     .body = [](const Context& c) { return plain_body(c) * c.net.table(c.batch[tokens]); },
     .clip_norm = 0.1,
     .accumulate_steps = 2,
     .has_own_optimizer = true},
    {.name = "recomputed",
     .body =
         [](const Context& c) {
           return recompute(
               [&](const Tensor& x) {
                 const Tensor y = c.net.drop(tanh(c.net.batch_norm(c.net.hidden(x))));
                 y.slice(1, 2, 5) *= x.slice(1, 0, 3);
                 return y;
               },
               c.x);
         },
     .fewest_rows = 2},
    {.name = "custom_op", .body = [](const Context& c) { return damped({c.x}); }},
    {.name = "row_wise_host_op",
     .body = [](const Context& c) { return host_sine(c.x, RowRule::kept); }},
    {.name = "opaque_host_op",
     .body = [](const Context& c) { return host_sine(c.x, RowRule::unknown); }},
    {.name = "summing_host_op",
     .body =
         [](const Context& c) {
           return c.x + tanh(0.1 * host_scaled_total(c.x, c.net.hidden.bias));
         }},
    {.name = "sum",
     .loss = [](const Tensor& y,
                const Batch& b) { return 0.004 * mse_loss(y, b[targets], {Reduction::sum}); }},
    {.name = "masked_mean",
     .loss =
         [](const Tensor& y, const Batch& b) {
           return sum(mean(square(y - b[targets]), 1) * b[mask]) / sum(b[mask]);
         }},
    {.name = "class_weighted",
     .loss =
         [](const Tensor& y, const Batch& b) {
           return cross_entropy(y, b[labels], {.weight = tensor({0.2, 1.0, 4.0})});
         }},
    {.name = "rmse", .loss = [](const Tensor& y, const Batch& b) { return sqrt(mean_loss(y, b)); }},
    {.name = "rows_against_rows",
     .loss =
         [](const Tensor& y, const Batch& b) {
           return cross_entropy(matmul(y, b[targets].t()), b[row_numbers]) + mean_loss(y, b);
         }},
    {.name = "branch_on_item",
     .loss =
         [](const Tensor& y, const Batch& b) {
           const Tensor loss = mean_loss(y, b);
           return mean(b[features]).item() > 0 ? loss / (1 + loss.item())
                                               : huber_loss(y, b[targets]);
         }},
    {.name = "weight_penalty",
     .body = [](const Context& c) { return c.x * mean(square(c.net.hidden.weight) + 1); }},
};

constexpr std::string_view small_suffix = "_small_batches";

const Scenario& find_scenario(std::string_view name) {
  if (name.ends_with(small_suffix)) {
    name.remove_suffix(small_suffix.size());
  }
  for (const Scenario& scenario : scenarios) {
    if (name == scenario.name) {
      return scenario;
    }
  }
  throw Error("There is no scenario named " + std::string(name));
}

/// `output` itself, with `fault` in its gradient wherever a kernel gets a leading part of the rows.
Tensor with_fault(const Tensor& output, const Tensor& numbers, Fault fault) {
  const HostOp spoil = row_wise(
      "spoil", [fault, rows = output.size(0)](float g, std::int64_t row, const Tensors& in) {
        if (in[1].numel() == rows || *in[1].data<const std::int64_t>() != 0) {
          return g;
        }
        return fault == Fault::scaled_gradient ? g * 1.01F : row == 0 ? 0 : g;
      });
  const CustomOp op{.name = "fault",
                    .forward = [](const Tensors& in) { return in[0].clone(); },
                    .backward =
                        [spoil](const Tensors& in, const Tensor&, const Tensor& g) {
                          return Tensors{spoil({g, in[1]}), {}};
                        }};
  return op({output, numbers});
}

std::vector<ModelScenario> model_scenarios() {
  std::vector<ModelScenario> all = network_scenarios();
  std::ranges::move(example_scenarios(), std::back_inserter(all));
  return all;
}

const StateDict& on_one_replica(const std::string& name) {
  static std::pair<std::string, StateDict> last;
  if (last.first != name) {
    last = {name, run_scenario(name, one_thread())};
  }
  return last.second;
}

bool has_gpus(const Strategy& strategy) {
  return !detail::StrategyImpl::of(strategy).engine_options().gpus.empty();
}

double sum_of_squares(const Tensor& x) { return sum(square(x.to(float64))).item(); }

}  // namespace

std::vector<std::string> scenario_names() {
  std::vector<std::string> names;
  for (const Scenario& scenario : scenarios) {
    names.emplace_back(scenario.name);
    names.push_back(std::string(scenario.name).append(small_suffix));
  }
  for (const ModelScenario& example : model_scenarios()) {
    names.push_back(example.name);
  }
  return names;
}

std::vector<std::string> scenario_names_for(const Strategy& strategy) {
  std::vector<std::string> names = scenario_names();
  for (const ModelScenario& network : network_scenarios()) {
    std::erase(names, has_gpus(strategy) ? network.name : "");
  }
  return names;
}

StateDict run_scenario(const std::string& name, const Strategy& strategy, Fault fault) {
  for (const ModelScenario& example : model_scenarios()) {
    if (name == example.name) {
      return fault == Fault::none ? example.run(strategy) : throw Error(name + " takes no fault");
    }
  }
  const Scenario& scenario = find_scenario(name);
  manual_seed(1);
  const Net net;
  std::int64_t step = 0;
  const auto loss = [&](const Net& model, const Batch& batch) {
    const Tensor output =
        model.head(scenario.body({model, tanh(model.input(batch[features])), batch, step}));
    return scenario.loss(fault == Fault::none || fault == Fault::other_order
                             ? output
                             : with_fault(output, batch[row_numbers], fault),
                         batch);
  };
  Trainer trainer(
      net, loss,
      {.optimizer = scenario.has_own_optimizer ? optim::Algorithm(examples::muon(0.01, 0.1))
                                               : scenario_optimizer,
       .strategy = strategy,
       .clip_norm = scenario.clip_norm,
       .accumulate_steps = scenario.accumulate_steps});
  const std::int64_t small_sizes[] = {70, scenario.fewest_rows, 5, 33};
  return train_to_outcome(trainer, net.named_parameters(), [&](std::int64_t next) {
    step = next;
    const Batch batch =
        draw_batch(name.ends_with(small_suffix) ? small_sizes[step % 4] : usual_rows);
    Batch turned;
    for (const Tensor& column : batch) {
      turned.push_back(cat({column.slice(0, 1), column.slice(0, 0, 1)}));
    }
    return fault == Fault::other_order ? turned : batch;
  });
}

StateDict train_to_outcome(Trainer& trainer, const NamedParameters& parameters,
                           const std::function<Batch(std::int64_t)>& draw) {
  StateDict outcome;
  Tensors losses;
  for (std::int64_t step = 0; step < steps; ++step) {
    const Batch batch = draw(step);
    const Tensors gradients = step == 0 ? trainer.gradients(batch) : Tensors();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) {
        outcome["gradient." + parameters[i].first] = gradients[i];
      }
    }
    losses.push_back(trainer.step(batch).loss);
  }
  outcome["losses"] = stack(losses);
  for (const auto& [key, values] : trainer.state_dict()) {
    if (key.starts_with("model.") || key.starts_with("optimizer.")) {
      outcome["state." + key] = values;
    }
  }
  return outcome;
}

::testing::AssertionResult conforms(const std::string& name, const StateDict& outcome) {
  const StateDict& expected = on_one_replica(name);
  for (const auto& [key, values] : expected) {
    if (outcome.size() != expected.size() || !outcome.contains(key)) {
      return ::testing::AssertionFailure() << name << ": other parameters have gradients";
    }
    if (fingerprint({{key, outcome.at(key)}}) != fingerprint({{key, values}})) {
      return ::testing::AssertionFailure() << name << ": " << key << " differs, by up to "
                                           << amax(abs(outcome.at(key) - values)).item();
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult conforms_closely(const std::string& name, const StateDict& outcome) {
  const StateDict& expected = on_one_replica(name);
  double error = 0;
  double whole = 0;
  for (const auto& [key, values] : expected) {
    if (outcome.size() != expected.size() || !outcome.contains(key)) {
      return ::testing::AssertionFailure() << name << ": other parameters have gradients";
    }
    if (key.starts_with("gradient.")) {
      error += sum_of_squares(outcome.at(key) - values);
      whole += sum_of_squares(values);
    }
  }
  if (const double share = std::sqrt(error / whole); std::isnan(share) || share > 1e-5) {
    return ::testing::AssertionFailure()
           << name << ": the first gradients are off by " << share << " of their norm";
  }
  for (const auto& [key, values] : expected) {
    ::testing::StringMatchResultListener why;
    if (!IsCloseTo(values, 1e-4, 1e-5).MatchAndExplain(outcome.at(key), &why)) {
      return ::testing::AssertionFailure() << name << ": " << key << ", " << why.str();
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult conforms_as(const Strategy& strategy, const std::string& name,
                                       const StateDict& outcome) {
  return has_gpus(strategy) ? conforms_closely(name, outcome) : conforms(name, outcome);
}

}  // namespace tensorlite::test
