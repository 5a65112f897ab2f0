// cuBLAS is column-major, so it sees each row-major matrix transposed, and computes c' = b' a'.

#include "backends/cuda/kernels/blas.h"

#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>
#include <limits>
#include <map>

#include "backends/cuda/kernels/families.h"
#include "backends/cuda/library.h"

#define TENSORLITE_LT(function, ...) \
  check_blas(TENSORLITE_LOADED(cublas_lt, function)(__VA_ARGS__), #function)
#define TENSORLITE_BLAS(function, ...) \
  check_blas(TENSORLITE_LOADED(cublas, function)(__VA_ARGS__), #function)

namespace tensorlite::detail::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    static_cast<void>(cudaGetLastError());
    fail("CUDA: {} failed with cuBLAS status {}. {}", call, static_cast<int>(status),
         status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED
             ? "Free some of the GPU's memory, or use another."
             : "Check the GPU with nvidia-smi, and the build with scripts/check-gpu.");
  }
}

/// A matrix as cuBLAS takes it.
struct Stored {
  Stored(const MatrixStrides& strides, std::int64_t height, std::int64_t width)
      : is_by_rows(strides.column == 1 && strides.row >= width),
        operation(is_by_rows ? CUBLAS_OP_N : CUBLAS_OP_T),
        line_length(is_by_rows ? width : height),
        lines(is_by_rows ? height : width),
        lead(is_by_rows ? strides.row : strides.column) {}

  bool is_by_rows;
  cublasOperation_t operation;
  std::int64_t line_length;
  std::int64_t lines;
  std::int64_t lead;
};

/// A workspace lets cuBLAS split a long sum, and makes a small product twice as slow.
bool needs_workspace(const GemmSpec& spec) {
  return spec.k >= 512 || spec.m * spec.n * spec.k >= 1 << 26;
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

/// The descriptors of a product, and its algorithms. Like all state here, it is under the Lock.
class Plan {
 public:
  Plan(cublasLtHandle_t handle, const GemmSpec& spec)
      : handle_(handle),
        has_bias_(spec.has_bias),
        rounds_(spec.dtype == bfloat16),
        beta_(spec.accumulates ? 1 : 0) {
    cublasLtMatmulDesc_t product = nullptr;
    TENSORLITE_LT(cublasLtMatmulDescCreate, &product,
                  spec.precision == Precision::tf32 && !spec.has_bfloat16_operands
                      ? CUBLAS_COMPUTE_32F_FAST_TF32
                      : CUBLAS_COMPUTE_32F,
                  CUDA_R_32F);
    product_ = {product, TENSORLITE_LOADED(cublas_lt, cublasLtMatmulDescDestroy)};
    const Stored a(spec.a, spec.m, spec.k);
    const Stored b(spec.b, spec.k, spec.n);
    set(CUBLASLT_MATMUL_DESC_TRANSA, b.operation);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a.operation);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        spec.has_bias ? (spec.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                      : (spec.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT));
    const cudaDataType type = spec.has_bfloat16_operands ? CUDA_R_16BF : CUDA_R_32F;
    a_ = describe_matrix(type, a, spec.batches, spec.a.batch);
    b_ = describe_matrix(type, b, spec.batches, spec.b.batch);
    c_ = describe_matrix(rounds_ ? CUDA_R_16BF : CUDA_R_32F, {spec.c, spec.m, spec.n}, spec.batches,
                         spec.c.batch);
    // Addresses are known only at a launch, and an algorithm fails on less alignment than declared.
    const std::size_t room = needs_workspace(spec) ? 32 << 20 : 0;
    is_usable = choose(vector_bytes, room, aligned_) &&
                choose(spec.has_bfloat16_operands ? 2 : sizeof(float), room, unaligned_);
    workspace_bytes = std::max(aligned_.workspaceSize, unaligned_.workspaceSize);
  }

  void launch(const Call& call) const {
    const std::byte* const bias = has_bias_ ? call.inputs[2] : nullptr;
    if (has_bias_) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    std::uintptr_t addresses = reinterpret_cast<std::uintptr_t>(bias);
    for (const std::byte* address : {call.inputs[0], call.inputs[1], call.output}) {
      addresses |= reinterpret_cast<std::uintptr_t>(address);
    }
    const cublasLtMatmulHeuristicResult_t& choice =
        addresses % vector_bytes == 0 ? aligned_ : unaligned_;
    const float alpha = 1;
    TENSORLITE_LT(cublasLtMatmul, handle_, product_.get(), &alpha, call.inputs[1], b_.get(),
                  call.inputs[0], a_.get(), &beta_, call.output, c_.get(), call.output, c_.get(),
                  &choice.algo, choice.workspaceSize > 0 ? call.scratch : nullptr,
                  choice.workspaceSize, call.stream);
  }

  bool is_usable = false;
  std::size_t workspace_bytes = 0;

 private:
  static constexpr std::uint32_t vector_bytes = 16;

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) const {
    TENSORLITE_LT(cublasLtMatmulDescSetAttribute, product_.get(), attribute, &value, sizeof(T));
  }

  static Owned<cublasLtMatrixLayout_t> describe_matrix(cudaDataType type, const Stored& matrix,
                                                       std::int64_t batches, std::int64_t stride) {
    cublasLtMatrixLayout_t layout = nullptr;
    TENSORLITE_LT(cublasLtMatrixLayoutCreate, &layout, type, matrix.line_length, matrix.lines,
                  matrix.lead);
    Owned<cublasLtMatrixLayout_t> owned(layout,
                                        TENSORLITE_LOADED(cublas_lt, cublasLtMatrixLayoutDestroy));
    if (const auto count = static_cast<std::int32_t>(batches); count > 1) {
      TENSORLITE_LT(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                    &count, sizeof count);
      TENSORLITE_LT(cublasLtMatrixLayoutSetAttribute, layout,
                    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
    }
    return owned;
  }

  bool choose(std::uint32_t alignment, std::size_t room, cublasLtMatmulHeuristicResult_t& choice) {
    cublasLtMatmulPreference_t wish = nullptr;
    TENSORLITE_LT(cublasLtMatmulPreferenceCreate, &wish);
    const Owned<cublasLtMatmulPreference_t> owned(
        wish, TENSORLITE_LOADED(cublas_lt, cublasLtMatmulPreferenceDestroy));
    TENSORLITE_LT(cublasLtMatmulPreferenceSetAttribute, wish,
                  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room);
    for (const auto which :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      TENSORLITE_LT(cublasLtMatmulPreferenceSetAttribute, wish, which, &alignment,
                    sizeof alignment);
    }
    if (rounds_) {  // Otherwise the parts of a long sum may be rounded, and added as bfloat16.
      const std::uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
      TENSORLITE_LT(cublasLtMatmulPreferenceSetAttribute, wish,
                    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes);
    }
    if (has_bias_) {  // The bias has no preference of its own: an address shows its alignment.
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, std::uintptr_t{device_alignment} + alignment);
    }
    int found = 0;
    const cublasStatus_t status = TENSORLITE_LOADED(cublas_lt, cublasLtMatmulAlgoGetHeuristic)(
        handle_, product_.get(), b_.get(), a_.get(), c_.get(), c_.get(), wish, 1, &choice, &found);
    return status == CUBLAS_STATUS_SUCCESS && found > 0;
  }

  cublasLtHandle_t handle_;
  bool has_bias_;
  bool rounds_;
  float beta_;
  Owned<cublasLtMatmulDesc_t> product_{nullptr, nullptr};
  Owned<cublasLtMatrixLayout_t> a_{nullptr, nullptr};
  Owned<cublasLtMatrixLayout_t> b_{nullptr, nullptr};
  Owned<cublasLtMatrixLayout_t> c_{nullptr, nullptr};
  cublasLtMatmulHeuristicResult_t aligned_{};
  cublasLtMatmulHeuristicResult_t unaligned_{};
};

/// What is kept for one GPU until the process ends. A handle cannot be made during a capture.
struct Handles {
  static constexpr std::size_t most_plans = 4096;
  cublasLtHandle_t fused = nullptr;
  cublasHandle_t plain = nullptr;
  std::map<std::array<std::int64_t, 19>, std::shared_ptr<const Plan>> plans;

  static Handles& of(const Gpu& gpu) {
    static auto* const all = new std::map<int, Handles>;
    return (*all)[gpu.index];
  }
};

template <class T, class Multiply>
KernelPtr make_plain(const GemmSpec& spec, cublasHandle_t handle, Multiply multiply) {
  const Stored a(spec.a, spec.m, spec.k);
  const Stored b(spec.b, spec.k, spec.n);
  if (std::max({spec.m, spec.n, spec.k, a.lead, b.lead, spec.c.row}) >
      std::numeric_limits<int>::max()) {
    fail("matmul: [{}, {}] by [{}, {}] is too large for cuBLAS. Multiply it in parts.", spec.m,
         spec.k, spec.k, spec.n);
  }
  // Without a workspace of ours it would allocate, also in a graph. It asks for 16 KiB at least.
  const std::int64_t room = needs_workspace(spec) ? 4 << 20 : 16 << 10;
  return kernel_from(
      [=](const Call& call) {
        TENSORLITE_BLAS(cublasSetStream, handle, call.stream);  // This forgets the workspace.
        TENSORLITE_BLAS(cublasSetWorkspace, handle, call.scratch, room);
        const T alpha = 1;
        const T beta = spec.accumulates ? 1 : 0;
        check_blas(
            multiply(handle, b.operation, a.operation, spec.n, spec.m, spec.k, &alpha,
                     reinterpret_cast<const T*>(call.inputs[1]), b.lead, spec.b.batch,
                     reinterpret_cast<const T*>(call.inputs[0]), a.lead, spec.a.batch, &beta,
                     reinterpret_cast<T*>(call.output), spec.c.row, spec.c.batch, spec.batches),
            "a strided batched product");
      },
      room);
}

}  // namespace

KernelPtr make_fused_gemm(const GemmSpec& spec) {
  Handles& handles = Handles::of(*spec.gpu);
  if (handles.fused == nullptr) {
    cublasLtHandle_t handle = nullptr;
    TENSORLITE_LT(cublasLtCreate, &handle);
    handles.fused = handle;
  }
  if (handles.plans.size() == Handles::most_plans) {
    handles.plans.clear();
  }
  std::shared_ptr<const Plan>& plan =
      handles
          .plans[{spec.m, spec.n, spec.k, spec.batches, spec.a.row, spec.a.column, spec.a.batch,
                  spec.b.row, spec.b.column, spec.b.batch, spec.c.row, spec.c.column, spec.c.batch,
                  static_cast<int>(spec.precision), spec.accumulates, spec.has_bias, spec.relu,
                  static_cast<int>(spec.dtype), spec.has_bfloat16_operands}];
  if (!plan) {
    plan = std::make_shared<Plan>(handles.fused, spec);
  }
  return !plan->is_usable ? nullptr
                          : kernel_from([plan](const Call& call) { plan->launch(call); },
                                        static_cast<std::int64_t>(plan->workspace_bytes));
}

KernelPtr make_plain_gemm(const GemmSpec& spec) {
  Handles& handles = Handles::of(*spec.gpu);
  if (handles.plain == nullptr) {
    cublasHandle_t handle = nullptr;
    TENSORLITE_BLAS(cublasCreate, &handle);
    handles.plain = handle;
  }
  return spec.dtype == float64
             ? make_plain<double>(spec, handles.plain,
                                  TENSORLITE_LOADED(cublas, cublasDgemmStridedBatched))
             : make_plain<float>(spec, handles.plain,
                                 TENSORLITE_LOADED(cublas, cublasSgemmStridedBatched));
}

}  // namespace tensorlite::detail::cuda
