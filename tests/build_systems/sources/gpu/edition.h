#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include "device_only.h"
#endif
