// An archive of relocatable device code, with one member per function.

#pragma once

#ifdef __CUDACC__
extern __device__ int cube_calls;
__device__ int cube(int x);
#endif

// Adds the cubes of 0 to n - 1 on the GPU.
int sum_of_cubes(int n);
