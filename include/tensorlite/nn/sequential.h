#pragma once

#include <tensorlite/nn/module.h>

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensorlite {

namespace detail {

/// A module or callable from one tensor to another, with its type erased. A copy copies the handle
/// inside, so that rebinding the copy's members leaves the original's alone.
class AnyLayer {
 public:
  template <class Layer>
  // NOLINTNEXTLINE(*-value-param): some layers can be moved.
  requires std::is_invocable_r_v<Tensor, const Layer&, const Tensor&> AnyLayer(Layer layer)
      : held_(std::make_unique<Holder<Layer>>(std::move(layer))) {}
  AnyLayer(const AnyLayer& other) : held_(other.held_->copy()) {}
  AnyLayer(AnyLayer&&) noexcept = default;
  AnyLayer& operator=(AnyLayer other) & noexcept {
    held_ = std::move(other.held_);
    return *this;
  }
  ~AnyLayer() = default;

  [[nodiscard]] Tensor forward(const Tensor& x) const { return held_->forward(x); }
  void list(std::string_view name, nn::Members& members) { held_->list(name, members); }
  /// Null unless the layer is a `Layer`.
  template <class Layer>
  [[nodiscard]] const Layer* get_if() const {
    const auto* holder = dynamic_cast<const Holder<Layer>*>(held_.get());
    return holder == nullptr ? nullptr : &holder->layer;
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    [[nodiscard]] virtual std::unique_ptr<Interface> copy() const = 0;
    [[nodiscard]] virtual Tensor forward(const Tensor& x) const = 0;
    virtual void list(std::string_view name, nn::Members& members) = 0;
  };

  template <class Layer>
  struct Holder final : Interface {
    // NOLINTNEXTLINE(*-value-param)
    explicit Holder(Layer held) : layer(std::move(held)) {}
    [[nodiscard]] std::unique_ptr<Interface> copy() const override {
      return std::make_unique<Holder>(layer);
    }
    [[nodiscard]] Tensor forward(const Tensor& x) const override { return layer(x); }
    void list([[maybe_unused]] std::string_view name, nn::Members& members) override {
      if constexpr (requires { layer.members(members); }) {
        members.module(name, layer);
      }
    }
    Layer layer;
  };

  std::unique_ptr<Interface> held_;
};

}  // namespace detail

namespace nn {

/// Applies its layers in order, and names their members by position, as in "0.weight".
///
///     nn::Sequential model{nn::Linear(4, 8), nn::ReLU(), nn::Linear(8, 1)};
///
/// A layer is a module, or any callable from a tensor to a tensor; what a callable captures is not
/// a member, so a Trainer refuses one that captures a layer that could train. Only braces compile,
/// since they construct the layers from left to right, and so one seed gives one model under every
/// compiler.
class Sequential : public Module<Sequential> {
 public:
  Sequential() = default;
  /// Braces around a lone Sequential copy it, as they would a tensor.
  Sequential(std::initializer_list<detail::AnyLayer> layers);
  Sequential(const Sequential&) = default;
  Sequential(Sequential&&) noexcept = default;
  Sequential& operator=(const Sequential&) & = default;

  /// Appends a layer to this handle; copies made earlier keep the layers that they had.
  void push_back(detail::AnyLayer layer) { layers_.push_back(std::move(layer)); }
  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  /// The layer at `index`. Throws Error unless there is one and it is a `Layer`.
  template <class Layer>
  [[nodiscard]] const Layer& at(std::size_t index) const {
    const Layer* layer = index < size() ? layers_[index].get_if<Layer>() : nullptr;
    if (layer == nullptr) {
      fail_at(index);
    }
    return *layer;
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    Tensor result = x;
    for (const detail::AnyLayer& layer : layers_) {
      result = layer.forward(result);
    }
    return result;
  }
  void members(Members& members);

 private:
  [[noreturn]] void fail_at(std::size_t index) const;

  std::vector<detail::AnyLayer> layers_;
};

}  // namespace nn
}  // namespace tensorlite
