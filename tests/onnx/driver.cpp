// What the Python tests ask of a model. DATA has its inputs as "0", "1" and so on.
//   onnx_driver run MODEL DATA OUTPUTS
//   onnx_driver tune MODEL DATA STATE REPLICAS RATE TUNED [any_length]    DATA also has "labels"

#include <tensorlite/tensorlite.h>

#include <iostream>

#include "support/replicas.h"

namespace tl = tensorlite;

namespace {

void tune(const tl::OnnxModel& model, const std::vector<tl::Tensor>& inputs,
          const tl::Tensor& labels, const std::vector<std::string>& arguments) {
  const auto loss = [](const tl::OnnxModel& net, const tl::Batch& batch) {
    const tl::Tensor logits = net.run({batch.begin(), batch.end() - 1})[0];
    return tl::cross_entropy(logits, batch[batch.size() - 1], {.class_axis = -1});
  };
  tl::Trainer trainer(model, loss,
                      {.optimizer = tl::optim::SGD{std::stod(arguments.at(6))},
                       .strategy = tl::test::mirrored(std::stoi(arguments.at(5)))});
  tl::Batch batch(inputs);
  batch.push_back(labels);
  std::vector<tl::Tensor> losses(5);
  for (tl::Tensor& each : losses) {
    each = trainer.step(batch).loss;
  }
  tl::StateDict state = model.state_dict();
  state["losses"] = tl::stack(losses);
  tl::save_safetensors(arguments[4], state);
  tl::export_onnx(model, inputs, arguments.at(7), {.any_length = arguments.size() > 8});
  for (const std::string& note : trainer.report().notes) {
    std::cout << note << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const tl::OnnxModel model = tl::load_onnx(arguments.at(2));
  const tl::StateDict data = tl::load_safetensors(arguments.at(3)).tensors;
  std::vector<tl::Tensor> inputs;
  while (inputs.size() < model.input_names().size()) {
    inputs.push_back(data.at(std::to_string(inputs.size())));
  }
  if (arguments[1] == "tune") {
    tune(model, inputs, data.at("labels"), arguments);
    return 0;
  }
  model.eval();
  const auto guard = tl::no_grad();
  tl::StateDict outputs;
  for (const tl::Tensor& output : model.run(inputs)) {
    outputs.emplace(std::to_string(outputs.size()), output);
  }
  tl::save_safetensors(arguments.at(4), outputs);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return dynamic_cast<const tl::Error*>(&error) != nullptr ? 1 : 2;
}
