#include "backends/cuda/layers/dnn_graph.h"

#include <algorithm>
#include <array>

namespace tensorlite::detail::cuda::layers {
namespace {

constexpr cudnnDataType_t sums = CUDNN_DATA_FLOAT;

template <class T>
std::int64_t get(cudnnBackendDescriptor_t of, cudnnBackendAttributeName_t name,
                 cudnnBackendAttributeType_t type, std::span<T> values) {
  std::int64_t count = 0;
  TENSORLITE_CUDNN(cudnnBackendGetAttribute, of, name, type, std::ssize(values), &count,
                   values.data());
  return std::min<std::int64_t>(count, std::ssize(values));
}

}  // namespace

class DnnGraph::Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    TENSORLITE_CUDNN(cudnnBackendCreateDescriptor, type, &made);
    own.reset(made);
  }

  template <class List>
  void set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
               const List& values) {
    TENSORLITE_CUDNN(cudnnBackendSetAttribute, own.get(), name, type, std::ssize(values),
                     values.data());
  }
  template <class T>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    set_all(name, type, std::array{value});
  }
  void link(cudnnBackendAttributeName_t name, cudnnBackendDescriptor_t other) {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other);
  }
  [[nodiscard]] cudnnStatus_t finalize() const {
    return TENSORLITE_LOADED(cudnn, cudnnBackendFinalize)(own.get());
  }

  Owned<cudnnBackendDescriptor_t> own{nullptr,
                                      TENSORLITE_LOADED(cudnn, cudnnBackendDestroyDescriptor)};
};

cudnnBackendDescriptor_t DnnGraph::keep(Descriptor descriptor) {
  check_cudnn(descriptor.finalize(), "describing a graph");
  return kept_.emplace_back(std::move(descriptor.own)).get();
}

DnnGraph::Value DnnGraph::add_tensor(const Shape& shape, const Shape& strides, cudnnDataType_t type,
                                     bool is_virtual, bool is_by_value) {
  const std::int64_t id = std::ssize(tensors_);
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, std::int64_t{16});
  tensor.set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape);
  tensor.set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
                 strides.empty() ? contiguous_layout(shape, float32).strides : strides);
  tensor.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual);
  tensor.set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, is_by_value);
  tensors_.push_back(keep(std::move(tensor)));
  types_.push_back(type);
  return static_cast<Value>(id);
}

DnnGraph::Value DnnGraph::stored(const Shape& shape, const Shape& strides, cudnnDataType_t type) {
  stored_.push_back(std::ssize(tensors_));
  return add_tensor(shape, strides, type, false, false);
}

DnnGraph::Value DnnGraph::number(float value) {
  numbers_.emplace_back(std::ssize(tensors_), value);
  return add_tensor({1, 1, 1, 1}, {}, CUDNN_DATA_FLOAT, false, true);
}

DnnGraph::Value DnnGraph::passing(const Shape& shape, cudnnDataType_t type, const Shape& strides) {
  return add_tensor(shape, strides, type, true, false);
}

DnnGraph::Value DnnGraph::multiply(Value a, Value b, Value result) {
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sums);
  Descriptor op(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  op.link(CUDNN_ATTR_OPERATION_MATMUL_DESC, keep(std::move(settings)));
  op.link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, tensors_[a]);
  op.link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, tensors_[b]);
  op.link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, tensors_[result]);
  ops_.push_back(keep(std::move(op)));
  return result;
}

DnnGraph::Value DnnGraph::pointwise(cudnnPointwiseMode_t mode,
                                    std::initializer_list<Value> operands, Value result,
                                    std::int64_t axis) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
  settings.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
               types_[result] == CUDNN_DATA_BFLOAT16 ? CUDNN_DATA_FLOAT : types_[result]);
  if (axis >= 0) {
    settings.set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis);
  }
  Descriptor op(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  op.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, keep(std::move(settings)));
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    op.link(names[index], tensors_[operands.begin()[index]]);
  }
  op.link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors_[result]);
  ops_.push_back(keep(std::move(op)));
  return result;
}

DnnGraph::Value DnnGraph::reduce(cudnnReduceTensorOp_t op, Value x, Value result) {
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, op);
  settings.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, sums);
  Descriptor reduction(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
  reduction.link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, keep(std::move(settings)));
  reduction.link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, tensors_[x]);
  reduction.link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, tensors_[result]);
  ops_.push_back(keep(std::move(reduction)));
  return result;
}

DnnGraph::Value DnnGraph::transpose(Value x, Value result) {
  Descriptor op(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
  op.link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, tensors_[x]);
  op.link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, tensors_[result]);
  ops_.push_back(keep(std::move(op)));
  return result;
}

bool DnnGraph::plan(cudnnHandle_t handle, std::int64_t most_bytes) {
  handle_ = handle;
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  graph.set_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, ops_);
  if (graph.finalize() != CUDNN_STATUS_SUCCESS) {
    return false;
  }
  Descriptor ranking(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  ranking.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
               kept_.emplace_back(std::move(graph.own)).get());
  ranking.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A);
  if (ranking.finalize() != CUDNN_STATUS_SUCCESS) {
    return false;
  }

  std::array<cudnnBackendDescriptor_t, 8> configurations{};
  for (cudnnBackendDescriptor_t& each : configurations) {
    each = kept_.emplace_back(std::move(Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).own)).get();
  }
  std::int64_t count = 0;  // It stays 0 if the ranking finds the graph unsupported only now.
  static_cast<void>(TENSORLITE_LOADED(cudnn, cudnnBackendGetAttribute)(
      ranking.own.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
      configurations.size(), &count, configurations.data()));
  return std::any_of(configurations.begin(),
                     configurations.begin() + std::min(count, std::ssize(configurations)),
                     [&](cudnnBackendDescriptor_t each) { return try_engine(each, most_bytes); });
}

bool DnnGraph::try_engine(cudnnBackendDescriptor_t configuration, std::int64_t most_bytes) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t filled = engine.own.get();
  get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
      std::span(&filled, 1));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const std::int64_t count = get<cudnnBackendNumericalNote_t>(
      filled, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes);
  if (std::count(notes.begin(), notes.begin() + count, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) > 0) {
    return false;
  }

  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
  plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (plan.finalize() != CUDNN_STATUS_SUCCESS) {
    return false;
  }
  plan_ = kept_.emplace_back(std::move(plan.own)).get();
  get(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
      std::span(&workspace_bytes_, 1));
  return workspace_bytes_ <= most_bytes;
}

void DnnGraph::launch(std::span<std::byte* const> addresses, std::byte* workspace,
                      cudaStream_t stream) const {
  std::vector<std::int64_t> ids = stored_;
  std::vector<const void*> pointers(addresses.begin(), addresses.end());
  for (const auto& [id, value] : numbers_) {
    ids.push_back(id);
    pointers.push_back(&value);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers);
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  check_cudnn(pack.finalize(), "giving a graph its operands");
  TENSORLITE_CUDNN(cudnnSetStream, handle_, stream);
  TENSORLITE_CUDNN(cudnnBackendExecute, handle_, plan_, pack.own.get());
}

}  // namespace tensorlite::detail::cuda::layers
