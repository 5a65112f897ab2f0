// Included ahead of a generated kernel, it gives the host's compiler what NVRTC has built in. It
// has no standard headers, as NVRTC has none.

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct uint3 {
  unsigned x, y, z;
};
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
void* host_dynamic_shared_memory();

extern "C" {
void standin_meet_block(int line);
unsigned long long standin_meet_warp(unsigned mask, unsigned long long value, int source_lane);
}

inline void __syncthreads(int line = __builtin_LINE()) { standin_meet_block(line); }
inline void __syncwarp() { standin_meet_warp(~0U, 0, 0); }
inline void __threadfence() {}
inline void __threadfence_system() {}
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

inline float __shfl_xor_sync(unsigned mask, float value, unsigned bits) {
  return __uint_as_float(standin_meet_warp(mask, __float_as_uint(value), threadIdx.x % 32 ^ bits));
}

inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  *address = old == expected ? value : old;
  return old;
}

inline unsigned atomicInc(unsigned* address, unsigned last) {
  const unsigned old = *address;
  *address = old >= last ? 0 : old + 1;
  return old;
}

#define STANDIN_OF_ONE(name, builtin)                              \
  inline float name(float x) { return __builtin_##builtin##f(x); } \
  inline double name(double x) { return __builtin_##builtin(x); }
#define STANDIN_OF_TWO(name)                                                \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
STANDIN_OF_ONE(abs, fabs)
STANDIN_OF_ONE(atan, atan)
STANDIN_OF_ONE(ceil, ceil)
STANDIN_OF_ONE(cos, cos)
STANDIN_OF_ONE(erf, erf)
STANDIN_OF_ONE(erfc, erfc)
STANDIN_OF_ONE(exp, exp)
STANDIN_OF_ONE(expm1, expm1)
STANDIN_OF_ONE(floor, floor)
STANDIN_OF_ONE(log, log)
STANDIN_OF_ONE(log1p, log1p)
STANDIN_OF_ONE(nearbyint, nearbyint)
STANDIN_OF_ONE(round, round)
STANDIN_OF_ONE(sin, sin)
STANDIN_OF_ONE(sqrt, sqrt)
STANDIN_OF_ONE(tan, tan)
STANDIN_OF_ONE(tanh, tanh)
STANDIN_OF_TWO(copysign)
STANDIN_OF_TWO(fmod)
STANDIN_OF_TWO(pow)
inline bool isnan(double x) { return __builtin_isnan(x); }
#define expf __builtin_expf
#define logf __builtin_logf
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf

/// Laid out as standin::Signature.
template <class... Parameters>
struct StandinSignature {
  using Size = decltype(sizeof 0);
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "A kernel's parameters can take 4 KiB.");
  static constexpr Size all_sizes[] = {sizeof(Parameters)..., 0};

  template <Size... i>
  static void call_with(void* kernel, void** arguments) {
    reinterpret_cast<void (*)(Parameters...)>(kernel)(*static_cast<Parameters*>(arguments[i])...);
  }

  explicit StandinSignature(void (*)(Parameters...)) {}

  Size count = sizeof...(Parameters);
  const Size* sizes = all_sizes;
  void (*call)(void*, void**) = call_with<__integer_pack(sizeof...(Parameters))...>;
};
