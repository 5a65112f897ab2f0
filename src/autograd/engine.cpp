#include "autograd/engine.h"

#include <tensorlite/core/ops.h>

#include <numeric>
#include <unordered_map>

#include "autograd/tape.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

/// A node of the tape or a leaf, as the place where gradients add up.
const void* place_of(const TapeSlot& slot) {
  if (slot.producer) {
    return slot.producer.get();
  }
  return slot.leaf.defined() ? &impl(slot.leaf) : nullptr;
}

const void* place_of(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  return self.producer ? static_cast<const void*>(self.producer.get()) : &self;
}

class Walk {
 public:
  /// With no targets, every leaf is one.
  Walk(const Tensor& output, std::span<const Tensor> targets, bool every_leaf)
      : every_leaf_(every_leaf) {
    for (const Tensor& target : targets) {
      places_[place_of(target)].is_target = true;
    }
    if (impl(output).producer) {
      order_nodes(impl(output).producer);
    } else {
      visit_leaf(output);
    }
  }

  void run(const Tensor& output, const Tensor& seed, const BackwardOptions& options) {
    const Override<bool> mode(this_thread.grad_enabled, options.create_graph);
    places_[place_of(output)].total.values = seed;
    for (; !order_.empty(); order_.pop_back()) {
      auto& node = static_cast<TapeNode&>(*order_.back());
      Place& place = places_[&node];
      if (place.total.values.defined() || !place.later.empty()) {
        pass_back(node, place.is_target ? place.total.values : std::move(place.total.values),
                  std::exchange(place.later, {}));
      }
      if (!options.retain_graph && !options.create_graph) {
        node.release();
      }
    }
  }

  [[nodiscard]] Gradient take(const Tensor& target) { return places_[place_of(target)].total; }
  /// Those that were reached, and not given as targets.
  [[nodiscard]] const std::vector<Tensor>& leaves() const { return leaves_; }

 private:
  struct Place {
    Gradient total;
    std::vector<Tensor> later;  // The gradients of the op's later results.
    bool is_target = false;
    bool visited = false;
    bool leads_to_target = false;
  };

  void visit_leaf(const Tensor& leaf) {
    Place& place = places_[&impl(leaf)];
    if (!place.is_target && leaf.requires_grad() && !std::exchange(place.visited, true)) {
      place.is_target = every_leaf_;
      leaves_.push_back(leaf);
    }
  }

  [[nodiscard]] bool is_wanted(const TapeSlot& slot) const {
    const auto place = places_.find(place_of(slot));
    return place != places_.end() && (place->second.is_target || place->second.leads_to_target);
  }

  /// Lists the nodes that lead to a target, each after those that feed it. No recursion.
  void order_nodes(const Ref<TapeEntry>& root) {
    std::vector<std::pair<Ref<TapeEntry>, std::size_t>> path{{root, 0}};
    while (!path.empty()) {
      const auto& node = static_cast<const TapeNode&>(*path.back().first);
      if (node.is_released() && !places_[&node].is_target) {
        fail(
            "backward: the tape behind {} was freed by an earlier backward pass or training step. "
            "Pass retain_graph there, or detach() the tensor that is used again.",
            node.name());
      }
      if (path.back().second < node.inputs().size()) {
        const TapeSlot& slot = node.inputs()[path.back().second++];
        if (slot.leaf.defined()) {
          visit_leaf(slot.leaf);
        } else if (slot.producer && !std::exchange(places_[place_of(slot)].visited, true)) {
          path.emplace_back(slot.producer, 0);
        }
        continue;
      }
      if (std::any_of(node.inputs().begin(), node.inputs().end(),
                      [this](const TapeSlot& slot) { return is_wanted(slot); })) {
        places_[&node].leads_to_target = true;
        order_.push_back(std::move(path.back().first));
      }
      path.pop_back();
    }
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is freed here.
  void pass_back(const TapeNode& node, Tensor grad, Tensors later) {
    const std::span<const TapeSlot> inputs = node.inputs();
    if (const std::int64_t number = node.later_result(); number > 0) {
      std::vector<Tensor>& siblings = places_[place_of(inputs[0])].later;
      siblings.resize(std::max(std::ssize(siblings), number));
      siblings[number - 1] = grad;
      return;
    }
    if (node.gives_rows() && !this_thread.grad_enabled) {
      const Tensor rows = node.input(1).flatten();
      const Shape& shape = inputs[0].layout.shape;
      accumulate(places_[place_of(inputs[0])].total, {grad.reshape({rows.numel(), shape[1]}), rows},
                 shape);
      return;
    }
    SmallVector<bool, 16> wanted;
    for (const TapeSlot& slot : inputs) {
      wanted.push_back(is_wanted(slot));
    }
    const Gradients gradients = node.differentiate(grad, later, wanted);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      if (gradients[index].defined()) {
        accumulate(places_[place_of(inputs[index])].total, {gradients[index], {}},
                   inputs[index].layout.shape);
      }
    }
  }

  bool every_leaf_;
  std::unordered_map<const void*, Place> places_;
  std::vector<Ref<TapeEntry>> order_;
  std::vector<Tensor> leaves_;
};

/// The rows of two sparse gradients take turns, so that those from one row of a batch stay together
/// and a worker can list its own without the others'.
Gradient interleaved(const Gradient& one, const Gradient& other) {
  const std::int64_t turns =
      std::max<std::int64_t>(std::gcd(one.rows.numel(), other.rows.numel()), 1);
  const auto by_turns = [turns](const Tensor& part) {
    return part.reshape({turns, part.numel() / turns});
  };
  const Tensor rows = cat({by_turns(one.rows), by_turns(other.rows)}, 1).flatten();
  const Tensor values = cat({by_turns(one.values), by_turns(other.values)}, 1);
  return {values.reshape({rows.numel(), one.values.size(1)}), rows};
}

}  // namespace

std::vector<Gradient> gradients_of(const Tensor& output, const Tensor& seed,
                                   std::span<const Tensor> targets, const BackwardOptions& options,
                                   std::vector<Tensor>* other_leaves) {
  Walk walk(output, targets, false);
  if (other_leaves != nullptr) {
    *other_leaves = walk.leaves();
  }
  walk.run(output, seed, options);
  std::vector<Gradient> gradients;
  gradients.reserve(targets.size());
  for (const Tensor& target : targets) {
    gradients.push_back(walk.take(target));
  }
  return gradients;
}

std::vector<LeafGradient> leaf_gradients(const Tensor& output, const Tensor& seed,
                                         const BackwardOptions& options) {
  Walk walk(output, {}, true);
  walk.run(output, seed, options);
  std::vector<LeafGradient> gradients;
  gradients.reserve(walk.leaves().size());
  for (const Tensor& leaf : walk.leaves()) {
    gradients.push_back({leaf, walk.take(leaf)});
  }
  return gradients;
}

Tensor as_whole(const Gradient& gradient, const Shape& shape) {
  return gradient.rows.defined()
             ? apply(Op::scatter_rows, {gradient.rows, gradient.values}, {shape[0]})
             : gradient.values;
}

void accumulate(Gradient& total, const Gradient& more, const Shape& shape) {
  if (!total.values.defined()) {
    total = more;
  } else if (total.rows.defined() && more.rows.defined()) {
    total = interleaved(total, more);
  } else if (more.values.defined()) {
    total = {as_whole(total, shape) + as_whole(more, shape), {}};
  }
}

}  // namespace tensorlite::detail
