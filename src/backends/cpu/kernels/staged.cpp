#include "backends/cpu/kernels/staged.h"

namespace tensorlite::detail::cpu {
namespace {

bool differ(const Layout& a, const Layout& b) {
  return a.dtype != b.dtype || a.strides != b.strides;
}

class Staged final : public Kernel {
 public:
  Staged(const KernelSpec& spec, const KernelSpec& wanted, KernelPtr inner)
      : inner_(std::move(inner)), threads_(spec.threads) {
    for (std::size_t index = 0; index < spec.inputs.size(); ++index) {
      const Layout& staged = wanted.inputs[index];
      inputs_.push_back(differ(spec.inputs[index], staged)
                            ? reserve(staged, spec.inputs[index], staged)
                            : Buffer());
    }
    for (std::size_t index = 0; index <= spec.later.size(); ++index) {
      const Layout& given = index == 0 ? spec.output : spec.later[index - 1];
      const Layout& staged = index == 0 ? wanted.output : wanted.later[index - 1];
      outputs_.push_back(differ(given, staged) ? reserve(staged, staged, given) : Buffer());
    }
    memo_bytes = inner_->memo_bytes;
    addresses_ = work_;
    work_ += round_up((inputs_.size() + outputs_.size()) * sizeof(std::byte*), cache_line);
    scratch_bytes = work_ + std::max(scratch_bytes, inner_->scratch_bytes);
  }

  void run(const Call& call) const override {
    std::byte* const work = call.scratch + work_;
    auto** const inputs = reinterpret_cast<std::byte**>(call.scratch + addresses_);
    std::byte** const outputs = inputs + inputs_.size();
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      const Buffer& buffer = inputs_[index];
      inputs[index] = buffer.copy ? call.scratch + buffer.offset : call.inputs[index];
      if (buffer.copy) {
        buffer.copy->run({&call.inputs[index], inputs[index], work, nullptr, {}});
      }
    }
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      outputs[index] =
          outputs_[index].copy ? call.scratch + outputs_[index].offset : call.result(index);
    }
    Call inner = call;
    inner.inputs = inputs;
    inner.output = outputs[0];
    inner.later = outputs + 1;
    inner.scratch = work;
    inner_->run(inner);
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      if (outputs_[index].copy) {
        outputs_[index].copy->run({&outputs[index], call.result(index), work, nullptr, {}});
      }
    }
  }

 private:
  struct Buffer {
    KernelPtr copy;  // Null for an operand that is used where it lies.
    std::int64_t offset = 0;
  };

  Buffer reserve(const Layout& staged, const Layout& from, const Layout& to) {
    Buffer buffer{make_copy(from, to, threads_), work_};
    work_ += round_up(staged.bytes(), cache_line);
    scratch_bytes = std::max(scratch_bytes, buffer.copy->scratch_bytes);
    return buffer;
  }

  KernelPtr inner_;
  int threads_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::int64_t addresses_ = 0;
  std::int64_t work_ = 0;  // Where the scratch memory of the kernels inside begins.
};

}  // namespace

KernelPtr make_staged(const KernelSpec& spec, const KernelSpec& wanted,
                      KernelPtr (*make)(const KernelSpec&)) {
  return std::make_unique<Staged>(spec, wanted, make(wanted));
}

}  // namespace tensorlite::detail::cpu
