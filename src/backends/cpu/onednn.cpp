#include "backends/cpu/onednn.h"

#include <dlfcn.h>
#include <dnnl.h>
#include <sched.h>

#include <string>
#include <vector>

#include "backends/cpu/isa.h"
#include "backends/hardware.h"
#include "core/fail.h"

/// The function `name`, as its header declares it.
#define TENSORLITE_DNNL(name)                                                                  \
  ([] {                                                                                        \
    static const auto function = reinterpret_cast<decltype(&(name))>(dlsym(library(), #name)); \
    return function;                                                                           \
  }())

namespace tensorlite::detail {
namespace {

std::string library_name() { return text("libdnnl.so.{}", DNNL_VERSION_MAJOR); }

/// Null if it is not installed.
void* library() {
  static void* const handle = [] {
    // With OMP_PROC_BIND set, its OpenMP would pin the thread that loads it.
    cpu_set_t cores;
    const bool knows_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
    void* const loaded = dlopen(library_name().c_str(), RTLD_NOW | RTLD_LOCAL);
    if (knows_cores) {
      sched_setaffinity(0, sizeof cores, &cores);
    }
    return loaded;
  }();
  return handle;
}

void check(dnnl_status_t status, const char* doing) {
  if (status != dnnl_success) {
    fail("oneDNN failed with status {} while {}. Use the precision float32.",
         static_cast<int>(status), doing);
  }
}

/// While it lives, oneDNN starts no OpenMP threads beside ours.
class OneThread {
 public:
  OneThread() : before_(get() != nullptr ? get()() : 1) { set(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { set(before_); }

 private:
  static int (*get())() {
    static const auto function =
        reinterpret_cast<int (*)()>(dlsym(library(), "omp_get_max_threads"));
    return function;
  }
  static void set(int threads) {
    static const auto function =
        reinterpret_cast<void (*)(int)>(dlsym(library(), "omp_set_num_threads"));
    if (function != nullptr) {
      function(threads);
    }
  }

  int before_;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, dnnl_status_t (*)(Handle)>;

dnnl_engine_t engine() {
  static auto* const made = [] {
    dnnl_engine_t own = nullptr;
    check(TENSORLITE_DNNL(dnnl_engine_create)(&own, dnnl_cpu, 0), "starting");
    return own;
  }();
  return made;
}

/// oneDNN's description of a matrix.
class Described {
 public:
  explicit Described(const Layout& layout) {
    const dnnl_dims_t sizes{layout.shape[0], layout.shape[1]};
    const dnnl_dims_t strides{layout.strides[0], layout.strides[1]};
    const dnnl_data_type_t type = layout.dtype == bfloat16 ? dnnl_bf16 : dnnl_f32;
#if DNNL_VERSION_MAJOR < 3
    static_cast<void>(
        TENSORLITE_DNNL(dnnl_memory_desc_init_by_strides)(&own_, 2, sizes, type, strides));
  }
  [[nodiscard]] const dnnl_memory_desc_t* get() const { return &own_; }

 private:
  dnnl_memory_desc_t own_{};
#else
    dnnl_memory_desc_t made = nullptr;
    static_cast<void>(
        TENSORLITE_DNNL(dnnl_memory_desc_create_with_strides)(&made, 2, sizes, type, strides));
    own_.reset(made);
  }
  [[nodiscard]] const_dnnl_memory_desc_t get() const { return own_.get(); }

 private:
  Owned<dnnl_memory_desc_t> own_{nullptr, TENSORLITE_DNNL(dnnl_memory_desc_destroy)};
#endif
};

/// Null if oneDNN has no way to compute it.
Owned<dnnl_primitive_desc_t> describe_product(const Described& a, const Described& b,
                                              const Described* bias, const Described& c) {
  dnnl_primitive_attr_t attributes = nullptr;
  check(TENSORLITE_DNNL(dnnl_primitive_attr_create)(&attributes), "planning a product");
  const Owned<dnnl_primitive_attr_t> owned(attributes,
                                           TENSORLITE_DNNL(dnnl_primitive_attr_destroy));
  check(TENSORLITE_DNNL(dnnl_primitive_attr_set_scratchpad_mode)(attributes,
                                                                 dnnl_scratchpad_mode_user),
        "planning a product");
  const auto* const added = bias != nullptr ? bias->get() : nullptr;
  dnnl_primitive_desc_t description = nullptr;
#if DNNL_VERSION_MAJOR < 3
  if (dnnl_matmul_desc_t product; TENSORLITE_DNNL(dnnl_matmul_desc_init)(
                                      &product, a.get(), b.get(), added, c.get()) == dnnl_success) {
    static_cast<void>(TENSORLITE_DNNL(dnnl_primitive_desc_create)(&description, &product,
                                                                  attributes, engine(), nullptr));
  }
#else
  static_cast<void>(TENSORLITE_DNNL(dnnl_matmul_primitive_desc_create)(
      &description, engine(), a.get(), b.get(), added, c.get(), attributes));
#endif
  return {description, TENSORLITE_DNNL(dnnl_primitive_desc_destroy)};
}

class OneDnnProduct final : public cpu::NarrowProduct {
 public:
  explicit OneDnnProduct(Owned<dnnl_primitive_desc_t> description)
      : description_(std::move(description)) {
    dnnl_primitive_t made = nullptr;
    check(TENSORLITE_DNNL(dnnl_primitive_create)(&made, description_.get()), "preparing a product");
    primitive_.reset(made);
    scratch_bytes =
        static_cast<std::int64_t>(TENSORLITE_DNNL(dnnl_memory_desc_get_size)(TENSORLITE_DNNL(
            dnnl_primitive_desc_query_md)(description_.get(), dnnl_query_scratchpad_md, 0)));
  }

  void run(const std::byte* a, const std::byte* b, const std::byte* bias, std::byte* c,
           std::byte* scratch) const override {
    const OneThread alone;
    std::vector<Owned<dnnl_memory_t>> operands;
    std::vector<dnnl_exec_arg_t> arguments;
    const auto add = [&](int role, const std::byte* data) {
      dnnl_memory_t memory = nullptr;
      check(
          TENSORLITE_DNNL(dnnl_memory_create)(&memory,
                                              TENSORLITE_DNNL(dnnl_primitive_desc_query_md)(
                                                  description_.get(), dnnl_query_exec_arg_md, role),
                                              engine(), const_cast<std::byte*>(data)),
          "taking an operand");
      operands.emplace_back(memory, TENSORLITE_DNNL(dnnl_memory_destroy));
      arguments.push_back({role, memory});
    };
    add(DNNL_ARG_SRC, a);
    add(DNNL_ARG_WEIGHTS, b);
    add(DNNL_ARG_DST, c);
    if (bias != nullptr) {
      add(DNNL_ARG_BIAS, bias);
    }
    if (scratch_bytes > 0) {
      add(DNNL_ARG_SCRATCHPAD, scratch);
    }

    dnnl_stream_t stream = nullptr;
    check(TENSORLITE_DNNL(dnnl_stream_create)(&stream, engine(), dnnl_stream_default_flags),
          "starting");
    const Owned<dnnl_stream_t> owned(stream, TENSORLITE_DNNL(dnnl_stream_destroy));
    check(TENSORLITE_DNNL(dnnl_primitive_execute)(
              primitive_.get(), stream, static_cast<int>(arguments.size()), arguments.data()),
          "multiplying");
    check(TENSORLITE_DNNL(dnnl_stream_wait)(stream), "multiplying");
  }

 private:
  Owned<dnnl_primitive_desc_t> description_;
  Owned<dnnl_primitive_t> primitive_{nullptr, TENSORLITE_DNNL(dnnl_primitive_destroy)};
};

bool has_bfloat16_units() {
#ifdef __x86_64__
  return cpu::isa() == cpu::Isa::avx512 && __builtin_cpu_supports("avx512bf16") != 0;
#else
  return false;
#endif
}

}  // namespace

std::string bfloat16_obstacle() {
  return !has_bfloat16_units() ? "this processor has no bfloat16 units that tensorlite can use"
         : library() == nullptr
             ? text("oneDNN, which drives the bfloat16 units, is not installed ({})",
                    library_name())
             : "";
}

std::unique_ptr<cpu::NarrowProduct> cpu::make_narrow_product(const Layout& a, const Layout& b,
                                                             const Layout& c, bool has_bias) {
  if (!has_bfloat16_units() || library() == nullptr) {
    return nullptr;
  }
  const OneThread alone;
  const Described bias(contiguous_layout({1, c.shape[1]}, bfloat16));
  Owned<dnnl_primitive_desc_t> description =
      describe_product(Described(a), Described(b), has_bias ? &bias : nullptr, Described(c));
  const char* name = "ref";
  if (description) {
    check(TENSORLITE_DNNL(dnnl_primitive_desc_query)(description.get(), dnnl_query_impl_info_str, 0,
                                                     static_cast<void*>(&name)),
          "planning a product");
  }
  // Its plain loops, which take any strides, are a hundred times slower than widening the operands.
  return std::string_view(name).starts_with("ref")
             ? nullptr
             : std::make_unique<OneDnnProduct>(std::move(description));
}

}  // namespace tensorlite::detail
