// Has no include guard.
inline __host__ __device__ int step(int by = $unguarded header:1|2$) { return by; }
