// cuDNN's graphs, computed an op at a time. Any graph has an engine here; whether the real library
// has one for ours is for tests/cuda/generated/cudnn_engines.cpp to say.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "cuda/standin/libraries/cudnn_state.h"

using namespace standin;

namespace {

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  std::map<cudnnBackendAttributeName_t, std::vector<std::int64_t>> attributes{};

  [[nodiscard]] const std::vector<std::int64_t>& all(cudnnBackendAttributeName_t name) const {
    expect_parameter(attributes.contains(name));
    return attributes.at(name);
  }
  [[nodiscard]] std::int64_t one(cudnnBackendAttributeName_t name) const { return all(name)[0]; }
  [[nodiscard]] const Descriptor& linked(cudnnBackendAttributeName_t name) const {
    return *std::bit_cast<const Descriptor*>(one(name));
  }
};

using Index = std::array<std::int64_t, 4>;

/// A tensor's description, and its values in row-major order.
struct Array {
  explicit Array(const Descriptor& tensor)
      : id(tensor.one(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        type(tensor.one(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                                                            : CUDA_R_32F),
        is_virtual(tensor.one(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0),
        is_by_value(tensor.one(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0) {
    std::copy_n(tensor.all(CUDNN_ATTR_TENSOR_DIMENSIONS).begin(), 4, sizes.begin());
    std::copy_n(tensor.all(CUDNN_ATTR_TENSOR_STRIDES).begin(), 4, strides.begin());
  }

  template <class Visit>
  void each(Visit visit) const {
    for (std::int64_t at = 0; at < sizes[0] * sizes[1] * sizes[2] * sizes[3]; ++at) {
      visit(Index{at / sizes[3] / sizes[2] / sizes[1], at / sizes[3] / sizes[2] % sizes[1],
                  at / sizes[3] % sizes[2], at % sizes[3]});
    }
  }
  /// `index` counts within `whole`, of which each size is a multiple of its own.
  [[nodiscard]] std::int64_t place(const Index& index, const Index& whole) const {
    std::int64_t at = 0;
    for (int axis = 0; axis < 4; ++axis) {
      at = at * sizes[axis] + index[axis] * sizes[axis] / whole[axis];
    }
    return at;
  }
  [[nodiscard]] std::int64_t offset(const Index& index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
  }

  std::int64_t id;
  cudaDataType type;
  bool is_virtual;
  bool is_by_value;
  Index sizes{};
  Index strides{};
  Doubles values;
  void* data = nullptr;
};

struct Step {
  cudnnBackendDescriptorType_t type;
  std::vector<std::int64_t> tensors;  // The operands, and then the result.
  std::int64_t mode = 0;
  std::int64_t axis = 0;
};

struct Graph {
  std::map<std::int64_t, Array> arrays;
  std::vector<Step> steps;
  std::int64_t workspace_bytes = 0;

  explicit Graph(const Descriptor& plan) {
    const Descriptor& graph = plan.linked(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                  .linked(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
    for (const std::int64_t address : graph.all(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
      add(*std::bit_cast<const Descriptor*>(address));
    }
  }

  void add(const Descriptor& op) {
    Step& step = steps.emplace_back(Step{op.type, {}});
    for (const auto name :
         {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC,
          CUDNN_ATTR_OPERATION_MATMUL_CDESC, CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_ATTR_OPERATION_REDUCTION_XDESC,
          CUDNN_ATTR_OPERATION_REDUCTION_YDESC, CUDNN_ATTR_OPERATION_RESHAPE_XDESC,
          CUDNN_ATTR_OPERATION_RESHAPE_YDESC}) {
      if (op.attributes.contains(name)) {
        const Array array(op.linked(name));
        step.tensors.push_back(arrays.emplace(array.id, array).first->first);
      }
    }
    if (op.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      const Descriptor& settings = op.linked(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
      step.mode = settings.one(CUDNN_ATTR_POINTWISE_MODE);
      step.axis =
          step.mode == CUDNN_POINTWISE_GEN_INDEX ? settings.one(CUDNN_ATTR_POINTWISE_AXIS) : 0;
    } else if (op.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      step.mode = op.linked(CUDNN_ATTR_OPERATION_REDUCTION_DESC).one(CUDNN_ATTR_REDUCTION_OPERATOR);
    } else if (op.type ==
               CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {  // As for the scores' gradients.
      const Index& s = arrays.at(step.tensors[0]).sizes;
      workspace_bytes = std::max(workspace_bytes, 2 * s[0] * s[1] * s[2] * s[3]);
    }
  }

  [[nodiscard]] double pointwise(const Step& step, const Index& at, const Index& whole) const {
    const auto operand = [&](int index) {
      const Array& x = arrays.at(step.tensors[index]);
      return x.values[x.place(at, whole)];
    };
    switch (step.mode) {
      case CUDNN_POINTWISE_ADD:
        return operand(0) + operand(1);
      case CUDNN_POINTWISE_SUB:
        return operand(0) - operand(1);
      case CUDNN_POINTWISE_MUL:
        return operand(0) * operand(1);
      case CUDNN_POINTWISE_DIV:
        return operand(0) / operand(1);
      case CUDNN_POINTWISE_EXP:
        return std::exp(operand(0));
      case CUDNN_POINTWISE_LOG:
        return std::log(operand(0));
      case CUDNN_POINTWISE_GEN_INDEX:
        return static_cast<double>(at[step.axis]);
      case CUDNN_POINTWISE_CMP_GE:
        return operand(0) >= operand(1) ? 1 : 0;
      case CUDNN_POINTWISE_BINARY_SELECT:
        return operand(2) != 0 ? operand(0) : operand(1);
      default:
        die("cuDNN's pointwise mode " + std::to_string(step.mode) + " is not implemented");
    }
  }

  [[nodiscard]] double element(const Step& step, const Index& at, const Index& whole) const {
    const Array& a = arrays.at(step.tensors[0]);
    if (step.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
      return a.values[a.place({at[0], at[1], at[3], at[2]}, a.sizes)];
    }
    if (step.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      return pointwise(step, at, whole);
    }
    const Array& b = arrays.at(step.tensors[1]);
    const double* const left =
        &a.values[a.place({at[0], at[1], at[2], 0}, {whole[0], whole[1], whole[2], 1})];
    const double* const right =
        &b.values[b.place({at[0], at[1], 0, at[3]}, {whole[0], whole[1], 1, whole[3]})];
    double sum = 0;
    for (std::int64_t k = 0; k < a.sizes[3]; ++k) {
      sum += left[k] * right[k * b.sizes[3]];
    }
    return sum;
  }

  void compute(const Step& step) {
    Array& result = arrays.at(step.tensors.back());
    const Array& x = arrays.at(step.tensors[0]);
    if (step.type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
      const bool adds = step.mode == CUDNN_REDUCE_TENSOR_ADD;
      result.each([&](const Index&) { result.values.push_back(adds ? 0 : -INFINITY); });
      x.each([&](const Index& at) {
        double& total = result.values[result.place(at, x.sizes)];
        const double term = x.values[x.place(at, x.sizes)];
        total = adds ? total + term : std::max(total, term);
      });
    } else {
      result.each(
          [&](const Index& at) { result.values.push_back(element(step, at, result.sizes)); });
    }
    result.each([&](const Index& at) {
      float room = 0;
      void* const to = result.is_virtual ? &room : result.data;
      const std::int64_t offset = result.is_virtual ? 0 : result.offset(at);
      double& value = result.values[result.place(at, result.sizes)];
      store(to, result.type, offset, value);
      value = load(to, result.type, offset);
    });
  }

  void run() {
    for (const Step& step : steps) {
      for (const std::int64_t id : std::span(step.tensors).first(step.tensors.size() - 1)) {
        if (Array& x = arrays.at(id); x.values.empty()) {
          x.each([&](const Index& at) { x.values.push_back(load(x.data, x.type, x.offset(at))); });
        }
      }
      compute(step);
    }
  }
};

Descriptor& descriptor(cudnnBackendDescriptor_t handle) {
  return *static_cast<Descriptor*>(handle);
}

std::atomic<std::size_t> claimed_version = 0;

}  // namespace

void standin::set_cudnn_version(std::size_t version) { claimed_version = version; }

size_t cudnnGetVersion() { return claimed_version != 0 ? claimed_version.load() : CUDNN_VERSION; }

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  *made = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t made) {
  delete &descriptor(made);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t made) {
  return cudnn_call([&] {
    if (descriptor(made).type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      refuse_unsafe_call();
    }
  });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t of,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                       type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  const std::size_t bytes = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  std::vector<std::int64_t>& list = descriptor(of).attributes[name];
  list.assign(count, 0);
  for (std::int64_t index = 0; index < count; ++index) {
    std::memcpy(&list[index], static_cast<const char*>(values) + index * bytes, bytes);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t of,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t /*room*/,
                                       int64_t* count, void* values) {
  return cudnn_call([&] {
    *count = name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE ? 0 : 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
      descriptor(*static_cast<cudnnBackendDescriptor_t*>(values))
          .attributes[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] =
          descriptor(of).all(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
      *static_cast<std::int64_t*>(values) = Graph(descriptor(of)).workspace_bytes;
    }
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t operands) {
  return cudnn_call([&] {
    CUstream_st& stream = stream_for(handle->device, handle->stream);
    Graph graph(descriptor(plan));
    const Descriptor& pack = descriptor(operands);
    auto* const workspace = std::bit_cast<std::byte*>(pack.one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
    require_memory(workspace, graph.workspace_bytes, stream.device, "a graph's workspace");
    const std::vector<std::int64_t>& ids = pack.all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (std::size_t index = 0; index < ids.size(); ++index) {
      Array& x = graph.arrays.at(ids[index]);
      const std::int64_t address = pack.all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(index);
      x.data = std::bit_cast<void*>(address);
      if (x.is_by_value) {
        x.values = {load(x.data, x.type, 0)};
        continue;
      }
      expect_parameter(address % 16 == 0);
      const Index last{x.sizes[0] - 1, x.sizes[1] - 1, x.sizes[2] - 1, x.sizes[3] - 1};
      require_memory(x.data, (x.offset(last) + 1) * size_of(x.type), stream.device,
                     "a graph's tensor");
    }
    ++state().counters.cudnn_graphs;
    submit(stream, {.type = cudaGraphNodeTypeKernel, .run = [graph, workspace] {
                      std::fill_n(workspace, graph.workspace_bytes, std::byte{poison});
                      Graph(graph).run();
                    }});
  });
}
