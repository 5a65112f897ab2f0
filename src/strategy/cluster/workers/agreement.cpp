#include "strategy/cluster/workers/agreement.h"

#include <map>

#include "backends/cpu/isa.h"
#include "backends/gpu_identity.h"
#include "core/source.h"
#include "core/state_check.h"
#include "core/thread_state.h"
#include "io/hash.h"
#include "strategy/facts.h"
#include "strategy/packing.h"

namespace tensorlite::detail {
namespace {

constexpr std::string_view purpose = "starting to train";

void check_gpus(Group& group, const Job& job, std::span<const Device> gpus) {
  std::string own;
  for (const Device gpu : gpus) {
    pack_field(own, gpu_identity(gpu));
  }
  const std::vector<std::string> all = group.channel().gather({purpose}, own);
  std::map<std::string_view, int> owners;
  for (int worker = 0; worker < group.count(); ++worker) {
    std::string_view rest = all[worker];
    while (const std::optional<std::string_view> gpu = take_field(rest)) {
      if (const int owner = owners.emplace(*gpu, worker).first->second; owner != worker) {
        fail(
            "multi-worker: {} and {} were both given {}. Give each its own, by "
            "CUDA_VISIBLE_DEVICES or `tensorlite launch --gpus`.",
            job.worker_name(owner), job.worker_name(worker), *gpu);
      }
    }
  }
}

}  // namespace

std::string exchange_facts(const Job& job, bool on_gpu) {
  // Workers would drift apart if they rounded differently, as those do that round each product.
  const std::string device =
      on_gpu ? "GPU"
             : text("CPU\nthe instruction set, which TENSORLITE_ISA can lower,\t{}",
                    cpu::fuses_multiply_add() ? "avx2, avx512 or neon" : "sse4 or scalar");
  return text(
      "the kind of device\t{}\nthe precision\t{}\nthe compression\t{}\nthe compression's "
      "rank\t{}\n",
      device, job.options.precision, job.options.compression, job.options.compression_rank);
}

// Causes come before their effects, since the first difference is the one that is named.
std::string step_facts(const Job& job, const Training& training, const Batch& batch) {
  std::string facts;
  const auto add = [&facts](std::string_view name, const auto& value) {
    facts += text("{}\t{}\n", name, value);
  };
  const auto hex = [](std::uint64_t number) { return text("{:016x}", number); };
  add("the number of the model's tensors", training.model.size());
  std::uint64_t weights = 0;
  for (const auto& entry : training.model) {
    add(text("the model's '{}'", entry.first), entry.second);
    weights = hash_of(entry.second, weights);
  }
  facts += exchange_facts(job, is_gpu(training.device));
  add("the number of steps taken", training.steps);
  add("the learning rate", training.optimizer.learning_rate());
  add("the fingerprint of the optimizer's settings", hex(training.optimizer.fingerprint()));
  add("accumulate_steps", training.accumulator.length());
  add("the random key, which follows from the seed,", hex(training.key));
  add("the fingerprint of the weights, which follow from the seed,", hex(weights));
  std::uint64_t data = 0;
  for (std::size_t index = 0; index < batch.size(); ++index) {
    add(text("tensor {} of the batch", index), batch[index]);
    data = hash_of(batch[index], data);
  }
  add("the fingerprint of the first batch's data", hex(data));
  return facts;
}

void hand_over(Group& group, Training& training, Feedback& feedback, bool has_passed) {
  std::string own;
  if (group.index() == 0) {
    StateDict accumulated;
    training.accumulator.save(accumulated);
    StateDict basis = feedback.own_state();
    std::erase_if(basis, [](const auto& entry) { return entry.first.ends_with(".residuals"); });
    for (const StateDict& part :
         {training.model, training.optimizer.state_dict(), accumulated, basis}) {
      pack_field(own, pack({part}));
    }
  }
  std::vector<bool> wants;
  for (const int worker : group.members().indices()) {
    wants.push_back(group.has_returned(worker));
  }
  const std::string chiefs = std::move(group.channel().gather({purpose}, own, wants)[0]);
  if (!group.has_returned(group.index())) {
    return;
  }
  try {
    const PlainOps plain;
    std::string_view rest = chiefs;
    const auto next = [&] { return unpack_checkpoint(take_field(rest).value()).tensors; };
    const StateDict model = next();
    StateCheck check("Trainer", model);
    for (const auto& [name, value] : training.model) {
      lazy_assign(value, check.tensor(name, value.shape(), value.dtype()));
    }
    training.optimizer.load(next());
    const StateDict accumulated = next();
    StateCheck reader("Trainer", accumulated);
    training.accumulator.load(training.accumulator.read(reader, accumulated, training.steps, {}),
                              training.steps);
    if (has_passed) {
      feedback.load(next(), 0, 1);
    }
  } catch (const Error& error) {
    group.control()->withdraw(error.what());
  }
}

void require_alike(Group& group, std::string_view facts) {
  const std::vector<std::string> all = group.channel().gather({purpose}, facts);
  for (int place = 1; place < std::ssize(all); ++place) {
    const int worker = group.members().indices(place);
    if (!group.has_returned(worker)) {
      require_same_facts(all[0], all[place], worker);
    } else if (all[place] != all[0] && worker == group.index()) {
      group.control()->withdraw(first_difference(all[0], all[place], worker));
    }
  }
}

void check_agreement(Group& group, const Job& job, const Training& training, const Batch& batch,
                     std::span<const Device> gpus) {
  if (group.piece().count == 1) {
    return;
  }
  require_alike(group, step_facts(job, training, batch));
  if (is_gpu(training.device)) {
    check_gpus(group, job, gpus);
  }
  if (is_gpu(training.device) && job.options.compression == "none") {
    require_alike(group, text("the number of GPUs\t{}\n", gpus.size()));
  }
}

}  // namespace tensorlite::detail
