// Writes each case's inputs, result and gradients into a folder, for pytorch_layers.py. Cases are
// exported too: for any number of rows unless their names start with "fixed", and not at all if
// they start with "host".

#include <tensorlite/tensorlite.h>

#include <cmath>
#include <iostream>

namespace tensorlite::test {
namespace {

using Tensors = std::vector<Tensor>;
using In = const Tensors&;

/// `layer`, with the inputs after the first as its parameters.
template <class Layer>
Layer with(Layer layer, In x) {
  detail::MemberList members;
  detail::ModuleAccess::list(layer, members);
  for (std::size_t index = 0; index < members.tensors.size(); ++index) {
    *members.tensors[index].tensor = x.at(index + 1);
  }
  return layer;
}

Tensor assigned(const Tensor& x, const Tensor& part) {
  x.slice(1, 1, 7, 2) += part;
  x.select(1, 2).copy_(x.select(1, 3));
  return x.masked_fill_(x < -1, 4);
}

const nn::Embedding padded_table(4, 3, {.padding_idx = 1});
const nn::EmbeddingBag padded_bags(3, 4, {.padding_idx = 1});

struct Case {
  std::string name;
  std::vector<Shape> shapes;
  Tensor (*call)(In);
};

const Case cases[] = {
    {"einsum", {{5, 3, 4}, {5, 6, 4}, {6, 2}}, [](In x) { return einsum("bqd,bkd,kc->bcq", x); }},
    {"einsum_diagonal", {{5, 3, 2, 3}, {1, 2}}, [](In x) { return einsum("...iji,kj", x); }},
    {"cumprod", {{5, 7}}, [](In x) { return cumprod(relu(x[0] + 1), 1); }},
    {"topk", {{5, 7, 2}}, [](In x) { return topk(x[0], 3, 1, false).values; }},
    {"median", {{5, 6}}, [](In x) { return median(x[0], 1).values + min(x[0], 1).indices; }},
    {"searchsorted",
     {{5, 6}, {5, 4}, {7}},
     [](In x) {
       return x[1] * searchsorted(sort(x[0]).values, x[1]) +
              searchsorted(sort(round(x[2])).values, round(x[1]), true);
     }},
    {"triangles",
     {{5, 3, 4}},
     [](In x) {
       return tril(x[0], 1) + 3 * triu(flip(x[0], {1, 2}), -1);
     }},
    {"padded",
     {{5, 2, 3, 4}},
     [](In x) {
       return pad(x[0], {1, 2, 2, 0}, {PadMode::circular}) +
              pad(x[0], {3, 0, 1, 1}, {PadMode::replicate});
     }},
    {"scattered",
     {{5, 6}, {5, 3}},
     [](In x) { return scatter(x[0], 1, topk(x[0], 3).indices, x[1]); }},
    {"norms",
     {{5, 6}},
     [](In x) {
       return vector_norm(x[0], 3, 1) + vector_norm(x[0], 1, 1) + vector_norm(x[0], INFINITY, 1) +
              vector_norm(x[0], -0.5, 1);
     }},
    {"cdist", {{5, 3, 4}, {6, 4}}, [](In x) { return cdist(x[0], x[1]) * cdist(x[0], x[1], 1); }},
    {"cosine",
     {{5, 3, 4}, {3, 1}},
     [](In x) { return cosine_similarity(x[0], x[1]) + normalize(x[0], 1, 2).select(1, 0); }},
    {"nan_to_num",
     {{5, 6}},
     [](In x) {
       return nan_to_num(masked_fill(masked_fill(x[0], x[0] > 1, NAN), x[0] < -1, -INFINITY), 2, {},
                         -3);
     }},
    {"nearest",
     {{5, 2, 3, 7}},
     [](In x) {
       return interpolate(x[0], {.size = {6, 10}}) +
              interpolate(x[0], {{6, 10}, {}, Interpolation::nearest_exact});
     }},
    {"bilinear",
     {{5, 2, 3, 7}},
     [](In x) {
       return interpolate(x[0], {{}, {1.7}, Interpolation::linear});
     }},
    {"bicubic",
     {{5, 2, 3, 7}},
     [](In x) {
       return interpolate(x[0], {{8, 4}, {}, Interpolation::cubic, true});
     }},
    {"antialiased",
     {{5, 2, 9, 7}},
     [](In x) {
       return interpolate(x[0], {{4, 3}, {}, Interpolation::cubic, false, true});
     }},
    {"adaptive_pool",
     {{5, 2, 6, 7}},
     [](In x) {
       return nn::AdaptiveAvgPool2d({3, 4})(x[0]);
     }},
    {"ceil_mode",
     {{5, 2, 6, 8}},
     [](In x) {
       return max_pool2d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true}) +
              avg_pool2d(x[0], 3, {2, 1, true, true}) + avg_pool2d(x[0], 3, {2, 1, false, true});
     }},
    {"ceil_mode_1d", {{5, 2, 7}}, [](In x) { return avg_pool1d(x[0], 2, {.ceil_mode = true}); }},
    {"same",
     {{5, 2, 6, 7}, {3, 2, 2, 3}, {3}},
     [](In x) {
       return with(nn::Conv2d(2, 3, {2, 3}, {.padding = "same", .dilation = {1, 2}}), x)(x[0]);
     }},
    {"same_1d",
     {{5, 2, 7}, {3, 2, 4}, {3}},
     [](In x) { return with(nn::Conv1d(2, 3, 4, {.padding = "same"}), x)(x[0]); }},
    {"transposed",
     {{5, 4, 3, 4}, {4, 3, 3, 2}, {6}},
     [](In x) {
       return with(nn::ConvTranspose2d(4, 6, {3, 2}, {{2, 3}, {1, 0}, {1, 2}, 1, 2}), x)(x[0]);
     }},
    {"transposed_dilated",
     {{5, 2, 3, 4}, {2, 3, 2, 2}},
     [](In x) {
       return conv_transpose2d(x[0], x[1], {}, {.padding = 1, .output_padding = 2, .dilation = 3});
     }},
    {"instance_norm",
     {{5, 3, 2, 4}, {3}, {3}},
     [](In x) { return with(nn::InstanceNorm2d(3, {.affine = true}), x)(x[0]); }},
    {"activations",
     {{5, 3, 4}, {3}},
     [](In x) { return nn::Hardswish()(4 * with(nn::PReLU(3), x)(x[0])); }},
    {"padding_idx",
     {{5, 7, 4}, {4, 3}},
     [](In x) { return with(padded_table, x)(argmax(x[0], 2)); }},
    {"bag_mean", {{5, 2, 3}, {3, 4}}, [](In x) { return with(padded_bags, x)(argmax(x[0], 2)); }},
    {"bag_weighted",
     {{5, 2, 3}, {3, 4}},
     [](In x) {
       return with(nn::EmbeddingBag(3, 4, {nn::BagMode::sum}), x)(argmax(x[0], 2), Tensor(),
                                                                  sum(x[0], 2));
     }},
    {"fixed_bag_max",
     {{7, 6}, {6, 4}},
     [](In x) {
       return with(nn::EmbeddingBag(6, 4, {nn::BagMode::max}), x)(argmax(x[0], 1),
                                                                  tensor({0, 3, 3, 6}));
     }},
    {"lstm_cell",
     {{5, 3}, {8, 3}, {8, 2}, {8}, {8}, {5, 2}},
     [](In x) {
       return with(nn::LSTMCell(3, 2), x)(x[0], {x[5], -x[5]}).hidden;
     }},
    {"gru_cell",
     {{5, 3}, {6, 3}, {6, 2}, {6}, {6}, {5, 2}},
     [](In x) { return with(nn::GRUCell(3, 2), x)(x[0], x[5]); }},
    {"kl_div",
     {{5, 4}, {5, 4}},
     [](In x) {
       return kl_div(log_softmax(x[0]), softmax(x[1]), {Reduction::batchmean}) +
              kl_div(x[0], x[1], {.log_target = true});
     }},
    {"binary_cross_entropy",
     {{5, 4}, {5, 4}},
     [](In x) {
       return binary_cross_entropy(sigmoid(x[0]), sigmoid(x[1])) +
              binary_cross_entropy(floor(sigmoid(x[0])), sigmoid(x[1]).detach());
     }},
    {"triplet",
     {{5, 4}, {5, 4}, {5, 4}},
     [](In x) {
       return triplet_margin_loss(x[0], x[1], x[2], {.margin = 0.5, .p = 3, .swap = true});
     }},
    {"attention",
     {{5, 4, 7, 2}, {5, 2, 7, 2}},
     [](In x) { return scaled_dot_product_attention(x[0], x[1], x[1], {.is_causal = true}); }},
    {"arithmetic",
     {{5, 6}, {6}},
     [](In x) {
       return atan2(x[0], x[1]) + remainder(x[0], 0.7) + expm1(x[0]) * log1p(abs(x[1])) +
              elu(x[0]) + (x[0] * 3).to(int64) % -2;
     }},
    {"assigned", {{5, 7}, {5, 3}}, [](In x) { return assigned(x[0].clone(), x[1]); }},
    {"host_unique",
     {{5, 6}},
     [](In x) {
       return cat({unique(round(x[0])).counts, unique(round(x[0])).inverse.flatten(),
                   nonzero(relu(x[0])).flatten()}) +
              sum(repeat_interleave(x[0], tensor({2, 0, 1, 3, 0}), 0));
     }},
};

void write(const Case& each, const std::filesystem::path& folder) {
  Tensors inputs;
  for (const Shape& shape : each.shapes) {
    inputs.push_back(randn(shape).set_requires_grad());
  }
  StateDict all{{"result", each.call(inputs)}};
  all["start"] = randn_like(all["result"]);
  const Tensors gradients =
      grad(all["result"], inputs, {.grad_output = all["start"], .allow_unused = true});
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    all["input " + std::to_string(index)] = inputs[index];
    all["gradient " + std::to_string(index)] =
        gradients[index].defined() ? gradients[index] : zeros_like(inputs[index]);
  }
  save_safetensors(folder / (each.name + ".safetensors"), all);
  if (!each.name.starts_with("host")) {
    export_onnx(nn::Identity(), inputs, folder / (each.name + ".onnx"),
                {.any_rows = !each.name.starts_with("fixed"),
                 .forward = [&](In x) { return Tensors{each.call(x)}; }});
  }
}

}  // namespace
}  // namespace tensorlite::test

int main(int /*argc*/, char** argv) {
  int status = 0;
  for (const auto& each : tensorlite::test::cases) {
    try {
      write(each, argv[1]);
    } catch (const tensorlite::Error& error) {
      std::cerr << each.name << ": " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}
