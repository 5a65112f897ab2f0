#pragma once

#include <tensorlite/core/tensor.h>
#include <tensorlite/nn/parameters.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tensorlite {

namespace nn {
template <class Derived>
class Module;

struct LoadStateOptions {
  /// `false` loads what both have, and reports the other names in place of throwing Error.
  bool strict = true;
};

/// The names that `load_state_dict` has passed over.
struct LoadedState {
  std::vector<std::string> missing{};     ///< The module's, which keep their values.
  std::vector<std::string> unexpected{};  ///< The state's.
};
}  // namespace nn

namespace detail {

struct ModuleAccess;
struct ModuleMode;
class ModuleCore;

/// Where a module object is now, for the trainers that were given it.
struct Whereabouts {
  std::atomic<ModuleCore*> module;  // Null once it has been destroyed.
  bool follows_moves = true;
};

/// The part of a module that does not depend on its type.
class ModuleCore {
 public:
  ModuleCore();
  ModuleCore(const ModuleCore& other);
  ModuleCore(ModuleCore&& other) noexcept;
  ModuleCore& operator=(const ModuleCore& other) &;
  ModuleCore& operator=(ModuleCore&& other) & noexcept;
  ~ModuleCore();

 private:
  friend struct MemberList;
  friend struct ModuleAccess;
  template <class Derived>
  friend class nn::Module;

  [[nodiscard]] bool is_in_training_mode() const;
  [[nodiscard]] std::shared_ptr<Whereabouts> whereabouts(bool follows_moves) const;
  void take_place_of(ModuleCore& other) noexcept;

  std::shared_ptr<ModuleMode> mode_;                  // Copies of a module share one.
  mutable std::shared_ptr<Whereabouts> whereabouts_;  // Of this very object.
  mutable std::atomic<bool> was_called_ = false;
};

/// Where a module keeps each of its members.
struct MemberList {
  struct Entry {
    std::string name;
    Tensor* tensor;
    bool is_parameter;
  };
  struct Part {
    ModuleCore* module;
    int depth;  // 0 for the module that was listed.

    [[nodiscard]] const std::shared_ptr<ModuleMode>& mode() const { return module->mode_; }
  };
  bool has_names = true;  // Without them, listing again allocates nothing.
  std::vector<Entry> tensors{};
  std::vector<Part> parts{};

  [[nodiscard]] nn::Parameters parameters() const;
  [[nodiscard]] std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  [[nodiscard]] std::vector<Tensor> distinct(bool parameters) const;
  [[nodiscard]] StateDict state_dict() const;
  [[nodiscard]] nn::LoadedState load(const StateDict& given, bool is_strict) const;
  void train(bool training) const;
  void freeze(bool frozen) const;
  void set_requires_grad(bool required) const;
  /// Rebinds the members to copies, made by `convert`, of their tensors. Ties are kept.
  void rebind(const std::function<Tensor(const Tensor&)>& convert) const;
};

}  // namespace detail

namespace nn {

/// What a module lists its members to. A Trainer asks at every step, so list them and do no more.
class Members {
 public:
  /// A tensor that is trained. Make it with `set_requires_grad()`, or with `false` to keep it as it
  /// is; training refuses one that has had neither. An undefined one is skipped.
  void parameter(std::string_view name, Tensor& tensor) { add(name, tensor, true); }
  /// A tensor that is saved but not trained, such as running statistics. Update it in place.
  void buffer(std::string_view name, Tensor& tensor) { add(name, tensor, false); }
  /// A module, whose members are named `name.member`.
  template <class Child>
  void module(std::string_view name, Child& child) {
    Members inner = within(name);
    inner.visit(child);
  }

 private:
  template <class Derived>
  friend class Module;
  friend struct detail::ModuleAccess;

  explicit Members(detail::MemberList& list) : list_(&list) {}
  [[nodiscard]] Members within(std::string_view name) const;
  void add(std::string_view name, Tensor& tensor, bool is_parameter);
  template <class Child>
  void visit(Child& child) {
    list_->parts.push_back({&core_of(child), depth_});
    child.members(*this);
  }
  template <class Derived>
  static detail::ModuleCore& core_of(Module<Derived>& module) {
    return module;
  }
  /// For a module that lists nothing. Throws Error if `copy` finds it to hold what could train.
  void require_no_parameters(const std::function<void()>& copy) const;

  detail::MemberList* list_;
  std::string prefix_;
  int depth_ = 0;
};

/// The base of every module. A module is a handle: a copy shares its tensors, `clone()` copies.
///
///     struct Net : nn::Module<Net> {
///       nn::Linear hidden{4, 8}, output{8, 1};
///       Tensor forward(const Tensor& x) const { return output(relu(hidden(x))); }
///       void members(nn::Members& m) { m.module("hidden", hidden); m.module("output", output); }
///     };
template <class Derived>
class Module : private detail::ModuleCore {
 public:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) noexcept = default;
  Module& operator=(const Module&) & = default;
  Module& operator=(Module&&) & noexcept = default;
  ~Module() = default;

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    // Listing marks the tensors as a module's, by which a Trainer knows a teacher's from strays.
    if (!was_called_.load(std::memory_order_relaxed)) {
      was_called_.store(true, std::memory_order_relaxed);
      static_cast<void>(listing(false));
    }
    return static_cast<const Derived&>(*this).forward(std::forward<Arguments>(arguments)...);
  }

  /// Hidden by a module that has members. One that has parameters and forgets to is refused when
  /// it is trained, saved or cloned.
  void members([[maybe_unused]] Members& members) {
    if constexpr (std::is_copy_constructible_v<Derived>) {
      if (members.list_->has_names) {
        members.require_no_parameters(
            [this] { static_cast<void>(Derived(static_cast<const Derived&>(*this))); });
      }
    }
  }

  /// Each parameter once, frozen ones too, in the order listed.
  [[nodiscard]] Parameters parameters() const { return listing(true).parameters(); }
  [[nodiscard]] std::vector<Tensor> buffers() const { return listing(false).distinct(false); }
  [[nodiscard]] std::vector<std::pair<std::string, Tensor>> named_parameters() const {
    return listing(true).named_parameters();
  }
  /// Handles to the parameters and buffers, under PyTorch's names.
  [[nodiscard]] StateDict state_dict() const { return listing(true).state_dict(); }
  /// Copies values in. Throws Error, changing nothing, unless names and shapes all match. A tensor
  /// that is tied needs only one of its names, and the same values under all that it has.
  // NOLINTNEXTLINE(modernize-use-nodiscard): a strict load has nothing to report.
  LoadedState load_state_dict(const StateDict& state, const LoadStateOptions& options = {}) const {
    return listing(true).load(state, options.strict);
  }

  [[nodiscard]] Derived clone() const {
    return converted([](const Tensor& tensor) { return tensor; });
  }
  /// A copy whose floating-point tensors have `dtype`.
  [[nodiscard]] Derived to(DType dtype) const {
    return converted([dtype](const Tensor& t) { return is_floating(t.dtype()) ? t.to(dtype) : t; });
  }

  /// A copy on `device`, for calling it there directly. A Trainer needs none.
  [[nodiscard]] Derived to(Device device) const {
    return converted([device](const Tensor& tensor) { return tensor.to(device); });
  }

  /// Stops training the module, as fine-tuning does with a backbone: its parameters are not
  /// updated, and it stays in evaluation mode, whatever calls `train`. `false` undoes that.
  void freeze(bool frozen = true) const { listing(false).freeze(frozen); }
  /// `false` freezes only the parameters: dropout and running statistics go on.
  void set_requires_grad(bool required) const { listing(false).set_requires_grad(required); }

  /// Sets the mode of the module and all its parts, which is training at first. A Trainer's step
  /// overrides an `eval()` of its whole model, and honours that of a part or of another module.
  void train(bool training = true) const { listing(false).train(training); }
  void eval() const { train(false); }
  [[nodiscard]] bool is_training() const { return is_in_training_mode(); }

 private:
  friend class Members;
  friend struct detail::ModuleAccess;

  /// `members` is not const since `converted` rebinds what it lists. Nothing else does.
  [[nodiscard]] detail::MemberList listing(bool with_names) const {
    detail::MemberList list{with_names};
    Members(list).visit(const_cast<Derived&>(static_cast<const Derived&>(*this)));
    return list;
  }

  Derived converted(const std::function<Tensor(const Tensor&)>& convert) const {
    Derived handle(static_cast<const Derived&>(*this));
    static_cast<const Module&>(handle).listing(true).rebind(convert);
    return handle;
  }
};

}  // namespace nn

namespace detail {

inline constexpr std::size_t most_forward_inputs = 6;

/// `model.forward(inputs...)`, or an empty `Result` unless it takes that many tensors and gives
/// one. `taken` are the first of `inputs`.
template <class Result, class Model, class Inputs, class... Taken>
[[nodiscard]] Result forward_with(Model& model, const Inputs& inputs, const Taken&... taken) {
  if constexpr (sizeof...(Taken) > 0) {
    if constexpr (requires { Result(model.forward(taken...)); }) {
      if (inputs.size() == sizeof...(Taken)) {
        return Result(model.forward(taken...));
      }
    }
  }
  if constexpr (sizeof...(Taken) < most_forward_inputs) {
    if (inputs.size() > sizeof...(Taken)) {
      return forward_with<Result>(model, inputs, taken..., inputs[sizeof...(Taken)]);
    }
  }
  return {};
}

/// What a Trainer needs of its model.
struct ModuleAccess {
  template <class Derived>
  static void list(nn::Module<Derived>& module, MemberList& into) {
    nn::Members(into).visit(static_cast<Derived&>(module));
  }
  /// A move could slice a `Model` that is derived from another module, so that is not followed.
  template <class Model, class Derived>
  [[nodiscard]] static std::shared_ptr<Whereabouts> follow(const nn::Module<Derived>& module) {
    return module.whereabouts(std::is_same_v<Model, Derived>);
  }
  template <class Model>
  [[nodiscard]] static Model* find(const Whereabouts& whereabouts) {
    ModuleCore* const core = whereabouts.module.load(std::memory_order_acquire);
    return static_cast<Model*>(as_module(core, static_cast<Model*>(nullptr)));
  }

 private:
  template <class Derived>
  static nn::Module<Derived>* as_module(ModuleCore* core, nn::Module<Derived>* /*type*/) {
    return static_cast<nn::Module<Derived>*>(core);
  }
};

}  // namespace detail
}  // namespace tensorlite
