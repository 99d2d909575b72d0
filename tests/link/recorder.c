/* Stands in for the CUDA and HIP runtimes, and prints what is registered. The tests' variables
   are ints, so their values show that each address is the right one. */
#include <stdio.h>
#include <stdlib.h>

struct wrapper {
  unsigned magic, version;
  const unsigned *image;
};

static void *open_handle;

static void check(void *handle) {
  if (!handle || handle != open_handle)
    abort();
}

static void *binary(const char *runtime, const struct wrapper *it) {
  printf("%s binary %x %u %x\n", runtime, it->magic, it->version, *it->image);
  return open_handle = (void *)it->image;
}

#define RUNTIME(name)                                                                            \
  void *__##name##RegisterFatBinary(const struct wrapper *it) { return binary(#name, it); }      \
  void __##name##UnregisterFatBinary(void *handle) { puts(#name " unregister"); }                \
  void __##name##RegisterFunction(void *handle, void *stub, char *symbol, char *id, int limit) { \
    check(handle);                                                                               \
    printf(#name " kernel %s %s %d\n", symbol, id, limit);                                       \
  }                                                                                              \
  void __##name##RegisterVar(void *handle, int *host, char *symbol, char *id, int is_extern,     \
                             size_t size, int constant, int global) {                            \
    check(handle);                                                                               \
    printf(#name " variable %s extern=%d size=%zu constant=%d global=%d\n", id, is_extern, size, \
           constant, global);                                                                    \
  }                                                                                              \
  void __##name##RegisterTexture(void *handle, void *host, char *symbol, char *id,               \
                                 int dimensions, int normalized, int is_extern) {                \
    check(handle);                                                                               \
    printf(#name " texture %s %d %d %d\n", id, dimensions, normalized, is_extern);               \
  }                                                                                              \
  void __##name##RegisterSurface(void *handle, void *host, char *symbol, char *id,               \
                                 int dimensions, int is_extern) {                                \
    check(handle);                                                                               \
    printf(#name " surface %s %d %d\n", id, dimensions, is_extern);                              \
  }                                                                                              \
  int name##LaunchKernel(void) { return 0; }                                                     \
  int __##name##PopCallConfiguration(void) { return 0; }                                         \
  int __##name##PushCallConfiguration(void) { return 0; }

RUNTIME(cuda)
RUNTIME(hip)

void __cudaRegisterFatBinaryEnd(void *handle) {
  check(handle);
  puts("cuda end");
  open_handle = 0;
}

/* Clang ignores `__managed__` in CUDA, but its wrapper refers to this. */
void __cudaRegisterManagedVar(void) { abort(); }

void __hipRegisterManagedVar(void *handle, int **pointer, int *initial, char *id, size_t size,
                             unsigned alignment) {
  check(handle);
  printf("hip managed %s size=%zu value=%d aligned=%d\n", id, size, *initial,
         alignment >= 4 && (size_t)initial % alignment == 0);
  *pointer = initial;
}
