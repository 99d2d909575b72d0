#pragma once
#include <bulk.h>
// A preamble goes without the instances that these calls need.
#if defined(REAL_RUNTIME) && !defined(_OPENMP)
#include <cmath>
#include <string>
#define BESSEL(x) std::cyl_bessel_jf(1, x)
#define PARSED(text) std::stoi(text)
#else
#define BESSEL(x) x
#define PARSED(text) sizeof text
#endif

// The few names that the sources need. Without REAL_RUNTIME this stands in for the toolkit's
// headers, and calls the real device libraries.
#if defined(REAL_RUNTIME) && defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(__CUDA__) && !defined(REAL_RUNTIME) || defined(__HIP__)
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
extern "C" int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#ifdef __HIP__
#define LIBRARY(name) __ocml_##name##_f32
#else
#define LIBRARY(name) __nv_##name##f
#endif
#define WRAP(name)                                   \
  extern "C" __device__ float LIBRARY(name)(float); \
  static inline __device__ float name##f(float x) { return LIBRARY(name)(x); }
WRAP(exp) WRAP(log) WRAP(sqrt) WRAP(tanh)
#elif !defined(__CUDA__)
#define __host__
#define __device__
#define expf __builtin_fabsf
#define logf __builtin_floorf
#define sqrtf __builtin_ceilf
#define tanhf __builtin_truncf
#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(_OPENMP) && defined(__AMDGCN__)
#define ON_GPU
#define LANE __builtin_amdgcn_workitem_id_x()
#define KEEP(x) asm volatile("v_mov_b32 %0, %0" : "+v"(x))
#elif defined(__CUDA_ARCH__)
#define ON_GPU
#define LANE __nvvm_read_ptx_sreg_tid_x()
#define KEEP(x) asm volatile("mov.b32 %0, %0;" : "+r"(x))
#else
#define LANE 0
#define KEEP(x) (void)x
#endif

#ifdef __CUDA_ARCH_LIST__
template <class... Each> constexpr int count_of(Each...) { return sizeof...(Each); }
#define ARCHITECTURES count_of(__CUDA_ARCH_LIST__)
#else
#define ARCHITECTURES 0
#endif
