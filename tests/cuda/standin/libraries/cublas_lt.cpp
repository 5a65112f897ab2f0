#include <algorithm>
#include <cstring>

#include "cuda/standin/libraries/product.h"

struct cublasLtContext {
  int device = 0;
};

using namespace standin;

namespace {

struct Description {
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  cublasOperation_t op_a = CUBLAS_OP_N;
  cublasOperation_t op_b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  cublasLtPointerMode_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  void* bias = nullptr;
  void* mask = nullptr;
  std::int64_t mask_leading = 0;
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};

/// What a cublasLtMatmulAlgo_t holds here: its needs.
struct Algorithm {
  std::uint64_t workspace_bytes = 0;
  std::array<std::uint32_t, 5> alignments{};  // Of A, B, C, D and the bias.
};

bool finds_algorithms = true;

template <class T, class Handle>
T& as(Handle* handle) {
  expect(handle != nullptr, CUBLAS_STATUS_INVALID_VALUE);
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Handle>
cublasStatus_t create(Handle** handle, const T& value) {
  *handle = reinterpret_cast<Handle*>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t destroy(Handle* handle) {
  delete reinterpret_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

struct Attribute {
  int name;
  void* field;
  std::size_t bytes;
  template <class T>
  Attribute(int which, T& value) : name(which), field(&value), bytes(sizeof(T)) {}
};

void set(std::initializer_list<Attribute> known, int name, const void* value, std::size_t bytes) {
  for (const Attribute& attribute : known) {
    if (attribute.name == name) {
      expect(bytes == attribute.bytes, CUBLAS_STATUS_INVALID_VALUE);
      std::memcpy(attribute.field, value, bytes);
      return;
    }
  }
  reject("cuBLASLt's attribute " + std::to_string(name) + " is not implemented");
}

Product describe(cublasLtMatmulDesc_t handle, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                 cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  const auto& description = as<Description>(handle);
  const cublasComputeType_t compute = description.compute;
  const Product product{
      .a = {as<Matrices>(a), nullptr, description.op_a != CUBLAS_OP_N},
      .b = {as<Matrices>(b), nullptr, description.op_b != CUBLAS_OP_N},
      .c = {as<Matrices>(c)},
      .d = {as<Matrices>(d)},
      .is_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 || compute == CUBLAS_COMPUTE_32F_FAST_16BF,
      .has_scalars_on_device = description.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE,
      .epilogue = description.epilogue,
      .bias = description.bias,
      .mask = description.mask,
      .mask_leading = description.mask_leading};
  check_shapes(product);
  expect((compute == CUBLAS_COMPUTE_64F) == (product.a.layout.type == CUDA_R_64F),
         CUBLAS_STATUS_NOT_SUPPORTED);
  return product;
}

/// Up to 16, which is all that tensor cores ask.
std::uint32_t alignment_of(const void* address) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(address) | 16;
  return bits & -bits;
}

bool fails_when_empty(const Product& product) {
  const bool has_no_columns = product.d.columns() == 0;
  return product.epilogue == CUBLASLT_EPILOGUE_BGRADB
             ? has_no_columns
             : product.d.rows() == 0 ||
                   (has_no_columns && product.epilogue == CUBLASLT_EPILOGUE_DEFAULT);
}

}  // namespace

void standin::set_cublas_lt_finds_algorithms(bool finds) {
  const std::lock_guard lock(state().mutex);
  finds_algorithms = finds;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return library_call(CUBLAS_STATUS_NOT_INITIALIZED, [&] {
    refuse_unsafe_call();
    *handle = new cublasLtContext{current_device()};
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return scale == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F)
             ? create(handle, Description{.compute = compute})
             : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return destroy<Description>(handle);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return cublas_call([&] {
    auto& description = as<Description>(handle);
    set({{CUBLASLT_MATMUL_DESC_TRANSA, description.op_a},
         {CUBLASLT_MATMUL_DESC_TRANSB, description.op_b},
         {CUBLASLT_MATMUL_DESC_EPILOGUE, description.epilogue},
         {CUBLASLT_MATMUL_DESC_POINTER_MODE, description.pointer_mode},
         {CUBLASLT_MATMUL_DESC_BIAS_POINTER, description.bias},
         {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, description.mask},
         {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, description.mask_leading}},
        name, value, bytes);
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(handle, Matrices{type, static_cast<std::int64_t>(rows),
                                 static_cast<std::int64_t>(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return destroy<Matrices>(handle);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return cublas_call([&] {
    auto& layout = as<Matrices>(handle);
    set({{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, layout.batch},
         {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.stride}},
        name, value, bytes);
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create(handle, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy<Preference>(handle);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return cublas_call([&] {
    auto& preference = as<Preference>(handle);
    set({{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference.workspace_bytes},
         {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, preference.reduction_schemes},
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference.alignments[0]},
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference.alignments[1]},
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference.alignments[2]},
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference.alignments[3]}},
        name, value, bytes);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  return cublas_call([&] {
    *found = 0;
    static_cast<void>(stream_for(handle->device, nullptr));
    expect(wanted > 0, CUBLAS_STATUS_INVALID_VALUE);
    const Product product = describe(description, a, b, c, d);
    const auto& preference = as<Preference>(wishes);
    expect(finds_algorithms && (product.epilogue != CUBLASLT_EPILOGUE_DRELU_BGRAD ||
                                preference.workspace_bytes > 0),
           CUBLAS_STATUS_NOT_SUPPORTED);
    Algorithm algorithm{std::min<std::uint64_t>(preference.workspace_bytes, 4096)};
    if (product.is_tf32 || product.a.layout.type == CUDA_R_16BF) {
      algorithm.alignments.fill(alignment_of(product.bias));
      for (std::size_t i = 0; i < preference.alignments.size(); ++i) {
        algorithm.alignments[i] = std::min(algorithm.alignments[i], preference.alignments[i]);
      }
    }
    *results = {};
    std::memcpy(&results->algo, &algorithm, sizeof algorithm);
    results->workspaceSize = algorithm.workspace_bytes;
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t layout_a,
                              const void* b, cublasLtMatrixLayout_t layout_b, const void* beta,
                              const void* c, cublasLtMatrixLayout_t layout_c, void* d,
                              cublasLtMatrixLayout_t layout_d, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return cublas_call([&] {
    Product product = describe(description, layout_a, layout_b, layout_c, layout_d);
    Algorithm algorithm;
    if (chosen != nullptr) {
      std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof algorithm);
    }
    expect(workspace_bytes >= algorithm.workspace_bytes &&
               reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0,
           CUBLAS_STATUS_INVALID_VALUE);
    require_memory(workspace, workspace_bytes, handle->device, "cuBLASLt's workspace");
    const std::array<const void*, 5> addresses{a, b, c, d, product.bias};
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      expect(alignment_of(addresses[i]) >= algorithm.alignments[i], CUBLAS_STATUS_NOT_SUPPORTED);
    }
    expect(!fails_when_empty(product), CUBLAS_STATUS_EXECUTION_FAILED);
    product.a.data = a;
    product.b.data = b;
    product.c.data = c;
    product.d.data = d;
    product.alpha = alpha;
    product.beta = beta;
    product.workspace = workspace;
    product.workspace_bytes = algorithm.workspace_bytes;
    queue_product(product, stream_for(handle->device, stream));
  });
}
