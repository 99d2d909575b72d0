// With nvcc, the host must see every kernel too.
#include "../gpu/device_only.h"

__device__ int callee(int x) { return x * 3; }
