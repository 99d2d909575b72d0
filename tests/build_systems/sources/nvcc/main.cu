__device__ int callee(int x);

__global__ void caller(int *x) { *x = callee(*x); }

int main() {}
