#pragma once

// Models from other frameworks, and for other runtimes.

#include <tensorlite/nn/module.h>

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tensorlite {

namespace detail::onnx {
class Interpreter;
}

/// A module that computes what an ONNX file describes, in tensorlite's own ops.
///
/// Its weights are parameters under the file's names, and running statistics are buffers.
/// BatchNormalization and Dropout follow the module's mode, which is training at first.
class OnnxModel : public nn::Module<OnnxModel> {
 public:
  [[nodiscard]] const std::vector<std::string>& input_names() const;
  [[nodiscard]] const std::vector<std::string>& output_names() const;
  /// False if the file gives the first axis of its first input one size.
  [[nodiscard]] bool takes_any_rows() const;

  /// All the outputs. Throws Error for inputs that do not fit those that the file declares.
  [[nodiscard]] std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// The first output.
  template <std::convertible_to<Tensor>... Inputs>
  [[nodiscard]] Tensor forward(const Inputs&... inputs) const {
    return run({inputs...}).front();
  }

  void members(nn::Members& members);

 private:
  friend OnnxModel load_onnx(const std::filesystem::path& path);
  OnnxModel() = default;

  std::shared_ptr<const detail::onnx::Interpreter> interpreter_;
  std::vector<Tensor> weights_;
};

/// Reads a model, with any files of weights in its folder. float16 becomes float32. Throws Error
/// for a damaged file, and for one that needs what tensorlite lacks, with a list of all of that.
[[nodiscard]] OnnxModel load_onnx(const std::filesystem::path& path);

struct OnnxExportOptions {
  /// Default: an OnnxModel's own, or "input" and "output", with numbers if there are several.
  std::vector<std::string> input_names{};
  std::vector<std::string> output_names{};
  /// The file takes any number of rows, in each input whose first axis is as long as the first's.
  bool any_rows = true;
  /// Their second axes that are as long as the first input's may also be shorter than they are now.
  bool any_length = false;
  /// What to export in place of the model's `forward`, if that takes or gives more than tensors.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)> forward{};
};

namespace detail {
void export_module(const MemberList& members, const std::vector<Tensor>& inputs,
                   const std::filesystem::path& path, const OnnxExportOptions& options);
}

/// Writes what `model` computes in evaluation mode for inputs like these, with its weights under
/// their names. The file is replaced wholly or not at all. Throws Error for a model that reads
/// values on the host or has a HostOp, as ONNX cannot follow those.
template <class Model>
void export_onnx(const Model& model, const std::vector<Tensor>& inputs,
                 const std::filesystem::path& path, OnnxExportOptions options = {}) {
  if constexpr (std::derived_from<Model, OnnxModel>) {
    if (!options.forward) {
      options.input_names = options.input_names.empty() ? model.input_names() : options.input_names;
      options.output_names =
          options.output_names.empty() ? model.output_names() : options.output_names;
      options.any_rows = options.any_rows && model.takes_any_rows();
      options.forward = [&model](const std::vector<Tensor>& given) { return model.run(given); };
    }
  } else if (!options.forward) {
    options.forward = [&model](const std::vector<Tensor>& given) {
      const auto one = detail::forward_with<Tensor>(model, given);
      return one.defined() ? std::vector{one}
                           : detail::forward_with<std::vector<Tensor>>(model, given);
    };
  }
  detail::MemberList members;
  detail::ModuleAccess::list(const_cast<Model&>(model), members);
  detail::export_module(members, inputs, path, options);
}

}  // namespace tensorlite
