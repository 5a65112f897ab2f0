#pragma once

// How a Trainer keeps its model and its loss. Nothing here is for users.

#include <tensorlite/data/batch.h>
#include <tensorlite/nn/module.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

namespace tensorlite::detail {

/// A model and its loss with their types erased.
class Objective {
 public:
  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  [[nodiscard]] virtual Tensor loss(const Batch& batch) = 0;
  /// Undefined unless the model takes that many tensors and returns one.
  [[nodiscard]] virtual Tensor forward(const Batch& inputs) = 0;
  virtual void list(MemberList& into) = 0;
  /// Makes a copy of the model, and drops it.
  virtual void copy() = 0;
  /// Brings up to date the copy that takes over if the caller's model is destroyed.
  virtual void keep_up() = 0;
};

template <class Model, class Loss>
class ObjectiveOf final : public Objective {
  static_assert(std::is_invocable_r_v<Tensor, Loss&, Model&, const Batch&>,
                "A loss is called as loss(model, batch) and returns a Tensor.");

 public:
  /// Uses the caller's own object for as long as that lives.
  ObjectiveOf(const Model& model, Loss loss)  // NOLINT(*-value-param): some can be moved.
      : callers_(ModuleAccess::follow<Model>(model)), loss_(std::move(loss)) {
    take_copy(model);
  }
  ObjectiveOf(Model&& model, Loss loss)  // NOLINT(*-value-param)
      : own_(std::make_unique<Model>(std::move(model))), loss_(std::move(loss)) {}

  [[nodiscard]] Tensor loss(const Batch& batch) override { return loss_(model(), batch); }
  [[nodiscard]] Tensor forward(const Batch& inputs) override {
    return forward_with<Tensor>(model(), inputs);
  }
  void list(MemberList& into) override { ModuleAccess::list(model(), into); }
  void copy() override { static_cast<void>(Model(std::as_const(model()))); }
  void keep_up() override {
    // Copying at every step would allocate. A needless copy, for bytes of padding, does no harm.
    const Model* const now = callers();
    if (now != nullptr &&
        std::memcmp(static_cast<const void*>(now), bytes_.data(), sizeof(Model)) != 0) {
      take_copy(*now);
    }
  }

 private:
  [[nodiscard]] Model* callers() const {
    return callers_ ? ModuleAccess::find<Model>(*callers_) : nullptr;
  }
  [[nodiscard]] Model& model() const {
    Model* const found = callers();
    return found != nullptr ? *found : *own_;
  }
  void take_copy(const Model& model) {
    own_ = std::make_unique<Model>(model);
    std::memcpy(bytes_.data(), static_cast<const void*>(&model), sizeof(Model));
  }

  std::shared_ptr<Whereabouts> callers_;
  std::unique_ptr<Model> own_;
  std::array<std::byte, sizeof(Model)> bytes_{};  // Of the caller's, when it was last copied.
  Loss loss_;
};

}  // namespace tensorlite::detail
