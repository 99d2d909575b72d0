// As much of the CUDA and HIP headers as kernels need. The real ones take a second to parse.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x) : x(x), y(1), z(1) {}
};

struct reference { int unused; };
template <class T, int dimensions, int normalized>
struct __attribute__((device_builtin_texture_type)) texture : reference {};
template <class T, int dimensions>
struct __attribute__((device_builtin_surface_type)) surface : reference {};

extern "C" {
int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
}
