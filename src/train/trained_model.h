#pragma once

#include <tensorlite/train/objective.h>

#include <memory>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "core/copy_watch.h"
#include "core/journal.h"

namespace tensorlite::detail {

/// A trainer's model. It sees to it that the model still has the tensors that are being trained and
/// saved, and that the loss has none that were meant to be.
class TrainedModel {
 public:
  /// What lies within the model object, whether it is listed or not.
  struct Contents {
    std::vector<CopyWatch::Held> tensors;
    std::vector<const ModuleMode*> modules;
  };

  explicit TrainedModel(std::unique_ptr<Objective> objective);

  [[nodiscard]] Objective& objective() const { return *objective_; }
  /// These three are as they were when the trainer was made.
  [[nodiscard]] const nn::Parameters& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<Tensor>& buffers() const { return buffers_; }
  [[nodiscard]] const StateDict& state() const { return state_; }
  [[nodiscard]] Contents contents() const;

  /// Lists the members anew into `list`, without names. Throws Error if a tensor has been replaced,
  /// added or removed. Many threads may call it at once.
  void list_unchanged(MemberList& list) const;
  /// The same check from within a step, whose loss must then be what made the change.
  void require_unchanged_by_loss() const;
  /// Gives each member the tensor that it had.
  void put_back_members() const;

  /// Throws Error if one of `leaves`, which the loss's gradient reaches but the trainer does not
  /// train, has been overlooked. A teacher's or a GAN's other network's have not.
  void require_on_purpose(std::span<const Tensor> leaves, const Journal& journal,
                          const Batch& batch);

 private:
  TrainedModel(std::unique_ptr<Objective>&& objective, const MemberList& list);
  void require_on_purpose(const Tensor& leaf, const Contents& within, bool may_be_input) const;
  [[nodiscard]] bool is_as_at_first(const MemberList& list) const;
  /// The name of a member that is not as it was.
  [[nodiscard]] std::optional<std::string> changed_member(MemberList& list) const;

  std::unique_ptr<Objective> objective_;
  nn::Parameters parameters_;
  std::vector<Tensor> buffers_;
  StateDict state_;
  std::vector<Tensor> in_order_;                        // As they were listed.
  std::unordered_set<const TensorImpl*> on_purpose_{};  // Leaves that have passed the check.
};

}  // namespace tensorlite::detail
