#include "workloads.h"

#include <charconv>
#include <map>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "timing.h"

namespace benchmarks {

namespace {

namespace tl = tensorlite;
namespace nn = tensorlite::nn;

struct Request {
  std::string kind;
  std::vector<std::int64_t> widths;
  std::int64_t rows;
  tl::Device device;
  Attention attention;
};

void require(bool holds, const Request& request, const std::string& needs) {
  if (!holds) {
    throw std::invalid_argument(request.kind + " needs " + needs);
  }
}

tl::Tensor squared_error(const nn::Sequential& model, const tl::Batch& batch) {
  return tl::mse_loss(model(batch[0]), batch[1]);
}

tl::Tensor cross_entropy(const nn::Sequential& model, const tl::Batch& batch) {
  return tl::cross_entropy(model(batch[0]), batch[1].flatten());
}

tl::Tensor ctc(const nn::Sequential& model, const tl::Batch& batch) {
  return tl::ctc_loss(model(batch[0]), batch[1]);
}

/// The mean of (u_t + u u_x - viscosity u_xx - forcing)^2, at points (x, t).
tl::Tensor burgers_residual(const nn::Sequential& model, const tl::Batch& batch) {
  constexpr double viscosity = 0.01;
  const tl::Tensor points = batch[0].detach().set_requires_grad();
  const auto slopes = [&](const tl::Tensor& y) {
    return tl::split(tl::grad(tl::sum(y), {points}, {.create_graph = true})[0], 1, 1);
  };
  const tl::Tensor u = model(points);
  const std::vector<tl::Tensor> first = slopes(u);
  const tl::Tensor u_xx = slopes(first[0])[0];
  return tl::mse_loss(first[1] + u * first[0] - viscosity * u_xx, batch[1]);
}

/// Normal values, or with `high` whole numbers from `low` up to that.
struct Draw {
  tl::Shape shape;
  std::int64_t low = 0;
  std::int64_t high = 0;
};

Workload assemble(const Request& request, const nn::Sequential& model, const Loss& loss,
                  const Draw& input, const Draw& target) {
  const auto draw = [device = request.device](const Draw& what) {
    return (what.high > 0 ? tl::randint(what.low, what.high, what.shape) : tl::randn(what.shape))
        .to(device);
  };
  return {model, loss, [=] { return tl::Batch{draw(input), draw(target)}; }, request.rows};
}

Workload regression(const Request& request, const nn::Sequential& model,
                    const Loss& loss = squared_error) {
  return assemble(request, model, loss, {{request.rows, request.widths.front()}},
                  {{request.rows, request.widths.back()}});
}

template <tl::Tensor (*activation)(const tl::Tensor&)>
Workload make_perceptron(const Request& request) {
  require(request.widths.size() >= 2, request,
          "at least two widths, as in " + request.kind + ":20-100-50-3:77");
  return regression(request, perceptron(request.widths, activation));
}

Workload make_resmlp(const Request& request) {
  const std::vector<std::int64_t>& sizes = request.widths;
  require(sizes.size() == 4, request, "INPUTS-WIDTH-BLOCKS-OUTPUTS, as in resmlp:32-64-2-1:128");
  return regression(request, residual_perceptron(sizes[0], sizes[1], sizes[2], sizes[3]));
}

Workload make_pinn(const Request& request) {
  const std::vector<std::int64_t>& widths = request.widths;
  require(widths.size() >= 3 && widths.front() == 2 && widths.back() == 1, request,
          "2 inputs, hidden layers and 1 output, as in pinn:2-64-64-1:1024");
  return regression(request, perceptron(widths, tl::tanh), burgers_residual);
}

TransformerSizes transformer_sizes(const Request& request) {
  const std::vector<std::int64_t>& sizes = request.widths;
  require(sizes.size() == 5 && sizes[1] % sizes[3] == 0, request,
          "VOCABULARY-WIDTH-LAYERS-HEADS-TOKENS with heads that divide the width, as in " +
              request.kind + ":65-128-4-4-64:12");
  return {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]};
}

Workload make_gpt(const Request& request) {
  const TransformerSizes sizes = transformer_sizes(request);
  const Draw ids{{request.rows, sizes.tokens}, 0, sizes.vocabulary};
  return assemble(request, gpt(sizes, request.attention), cross_entropy, ids, ids);
}

Workload make_bert(const Request& request) {
  const TransformerSizes sizes = transformer_sizes(request);
  return assemble(request, bert(sizes), squared_error,
                  {{request.rows, sizes.tokens}, 0, sizes.vocabulary},
                  {{request.rows, sizes.tokens, sizes.width}});
}

Workload make_cnn(const Request& request) {
  require(request.widths.empty(), request, "a batch alone, as in cnn::32");
  return assemble(request, small_cnn(), cross_entropy, {{request.rows, 1, 28, 28}},
                  {{request.rows}, 0, 10});
}

Workload make_resnet(const Request& request) {
  require(request.widths.size() == 1, request, "the images' side, as in resnet:96:8");
  const std::int64_t side = request.widths[0];
  return assemble(request, resnet18(), cross_entropy, {{request.rows, 3, side, side}},
                  {{request.rows}, 0, 10});
}

Workload make_lstm_ctc(const Request& request) {
  require(request.widths.empty(), request, "a batch alone, as in lstm-ctc::32");
  return assemble(request, speech_net(), ctc, {{request.rows, speech::frames, speech::features}},
                  {{request.rows, speech::label_length}, 1, speech::classes});
}

const std::map<std::string, Workload (*)(const Request&)> kinds{
    {"mlp", make_perceptron<tl::relu>},
    {"gelu", make_perceptron<tl::gelu>},
    {"resmlp", make_resmlp},
    {"pinn", make_pinn},
    {"gpt", make_gpt},
    {"bert", make_bert},
    {"cnn", make_cnn},
    {"resnet", make_resnet},
    {"lstm-ctc", make_lstm_ctc},
};

/// As in peers/workloads.py.
const std::map<std::string, std::string> named{
    {"mlp-small", "mlp:32-64-32-1:128"},
    {"mlp-medium", "mlp:128-1024-512-256-1:256"},
    {"mlp-wide", "mlp:1024-2048-2048-1024-1:512"},
    {"gelu-wide", "gelu:1024-2048-2048-1024-1:512"},
    {"resmlp-small", "resmlp:32-64-2-1:128"},
    {"resmlp-medium", "resmlp:128-256-4-1:256"},
    {"pinn", "pinn:2-64-64-64-1:1024"},
    {"gpt-small", "gpt:65-128-4-4-64:12"},
    {"gpt-long", "gpt:1000-256-2-4-1024:2"},
    {"cnn", "cnn::64"},
    {"resnet", "resnet:96:8"},
    {"lstm-ctc", "lstm-ctc::32"},
    {"minilm", "bert:30522-384-6-12-128:16"},
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

std::int64_t parse_size(const std::string& text) {
  std::int64_t size = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, size).ptr != end || size < 1) {
    throw std::invalid_argument("'" + text + "' is not a size: give a whole number above 0");
  }
  return size;
}

template <class Map>
std::string list_keys(const Map& map) {
  std::string list;
  for (const auto& entry : map) {
    list += (list.empty() ? "" : ", ") + entry.first;
  }
  return list;
}

}  // namespace

Workload make_workload(const std::string& name, tl::Device device, Attention attention) {
  const std::vector<std::string> parts = split(named.contains(name) ? named.at(name) : name, ':');
  if (parts.size() != 3 || !kinds.contains(parts[0])) {
    throw std::invalid_argument("unknown workload '" + name + "': give one of " + list_keys(named) +
                                ", or KIND:WIDTHS:BATCH with a KIND from: " + list_keys(kinds));
  }
  Request request{parts[0], {}, parse_size(parts[2]), device, attention};
  for (const std::string& width : split(parts[1], '-')) {
    request.widths.push_back(parse_size(width));
  }
  return kinds.at(parts[0])(request);
}

double step_seconds(tl::Trainer& trainer, const tl::Batch& batch, double seconds) {
  const Stopwatch watch;
  int steps = 0;
  do {
    trainer.step(batch);
    ++steps;
  } while (watch.seconds() < seconds);
  return watch.seconds() / steps;
}

}  // namespace benchmarks
