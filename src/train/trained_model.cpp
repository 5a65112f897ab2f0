#include "train/trained_model.h"

#include <algorithm>

#include "nn/mode.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view or_freeze = "or call set_requires_grad(false) if it is not to train.";

MemberList named_members(Objective& objective) {
  MemberList list;
  objective.list(list);
  return list;
}

bool is_among(std::span<const Tensor> tensors, const Tensor& tensor) {
  return std::ranges::any_of(tensors, [&](const Tensor& each) { return each.is_same(tensor); });
}

}  // namespace

TrainedModel::TrainedModel(std::unique_ptr<Objective> objective)
    : TrainedModel(std::move(objective), named_members(*objective)) {}

TrainedModel::TrainedModel(std::unique_ptr<Objective>&& objective, const MemberList& list)
    : objective_(std::move(objective)),
      parameters_(list.parameters()),
      buffers_(list.distinct(false)),
      state_(list.state_dict()) {
  for (const MemberList::Entry& entry : list.tensors) {
    in_order_.push_back(*entry.tensor);
  }
}

TrainedModel::Contents TrainedModel::contents() const {
  CopyWatch watch;
  objective_->copy();
  return {std::move(watch.tensors), std::move(watch.modules)};
}

bool TrainedModel::is_as_at_first(const MemberList& list) const {
  return std::ranges::equal(list.tensors, in_order_,
                            [](const MemberList::Entry& entry, const Tensor& first) {
                              return entry.tensor->is_same(first);
                            });
}

std::optional<std::string> TrainedModel::changed_member(MemberList& list) const {
  list.has_names = false;
  list.tensors.clear();
  list.parts.clear();
  objective_->list(list);
  if (is_as_at_first(list)) {
    return std::nullopt;
  }
  const StateDict now = named_members(*objective_).state_dict();
  const auto is_same = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.is_same(b.second);
  };
  const auto [found, first] = std::ranges::mismatch(now, state_, is_same);
  if (found == now.end() && first == state_.end()) {
    return std::nullopt;  // Only their order differs.
  }
  return found == now.end()      ? first->first
         : first == state_.end() ? found->first
                                 : std::min(found->first, first->first);
}

void TrainedModel::list_unchanged(MemberList& list) const {
  if (const std::optional<std::string> name = changed_member(list)) {
    fail(
        "Trainer: the model's '{}' was replaced, added or removed after this trainer was made. "
        "Make a new Trainer for the changed model, or change values in place with copy_.",
        *name);
  }
}

void TrainedModel::require_unchanged_by_loss() const {
  MemberList list;
  if (const std::optional<std::string> name = changed_member(list)) {
    fail(
        "Trainer: the model's '{0}' was assigned another tensor during a step, so the change "
        "would not be saved. Change its values in place: {0}.copy_(values), under no_grad().",
        *name);
  }
}

void TrainedModel::put_back_members() const {
  for (const MemberList::Entry& entry : named_members(*objective_).tensors) {
    const auto first = state_.find(entry.name);
    if (first != state_.end() && !first->second.is_same(*entry.tensor)) {
      *entry.tensor = first->second;
    }
  }
}

void TrainedModel::require_on_purpose(std::span<const Tensor> leaves, const Journal& journal,
                                      const Batch& batch) {
  const bool may_be_input =
      journal.takes_gradients || std::ranges::any_of(batch, &Tensor::requires_grad);
  std::optional<Contents> within;
  for (const Tensor& leaf : leaves) {
    TensorImpl& self = impl(leaf);
    self.add(Mark::passed_over);
    if (self.has(Mark::optimized) || self.has(Mark::differentiated) ||
        on_purpose_.contains(&self)) {
      continue;
    }
    if (journal.is_new(*self.storage)) {
      if (self.has(Mark::drawn)) {
        fail(
            "Trainer: a layer with a {} is made inside the loss, so it would start afresh at every "
            "step. Make it a member of the model, {}",
            leaf, or_freeze);
      }
      continue;
    }
    if (!within) {
      within = contents();
    }
    require_on_purpose(leaf, *within, may_be_input);
    on_purpose_.insert(&self);
  }
}

void TrainedModel::require_on_purpose(const Tensor& leaf, const Contents& within,
                                      bool may_be_input) const {
  if (is_among(buffers_, leaf)) {
    fail(
        "Trainer: the model lists a {} that requires a gradient as a buffer, so it would never be "
        "trained. List it with parameter(), {}",
        leaf, or_freeze);
  }
  const TensorImpl& self = impl(leaf);
  const auto held = std::ranges::find(within.tensors, &self, &CopyWatch::Held::tensor);
  if (held != within.tensors.end()) {
    const bool is_teacher = self.has(Mark::in_module) && !held->module->training;
    if (!is_teacher) {
      fail(
          "Trainer: the model holds a {} that requires a gradient, but no members() lists it, so "
          "it would be neither trained nor saved. List it or its layer, {}",
          leaf, or_freeze);
    }
  } else if (!self.has(Mark::in_module) && !may_be_input) {
    fail(
        "Trainer: the loss uses a {} that requires a gradient, but belongs to no module and no "
        "optimizer, so nothing would train it. List it in the model's members(), {}",
        leaf, or_freeze);
  }
}

}  // namespace tensorlite::detail
