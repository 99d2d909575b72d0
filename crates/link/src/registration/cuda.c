/* Registers the CUDA fatbin. The runtime's functions are as crt/host_runtime.h declares them. */

void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFatBinaryEnd(void **);
void __cudaUnregisterFatBinary(void **);
void __cudaRegisterFunction(void **, const char *, char *, const char *, int, void *, void *,
                            void *, void *, int *);
void __cudaRegisterVar(void **, char *, char *, const char *, int, size_t, int, int);
WEAK void __cudaRegisterManagedVar(void **, void **, char *, const char *, int, size_t, int, int);
/* Runtimes from CUDA 12 on have no texture or surface references. */
WEAK void __cudaRegisterTexture(void **, const void *, const void **, const char *, int, int, int);
WEAK void __cudaRegisterSurface(void **, const void *, const void **, const char *, int, int);

extern HIDDEN const char cuda_image[];
ENTRIES(struct old_entry, cuda_entries, "cuda_offloading_entries")

static struct fatbin_wrapper cuda_wrapper __attribute__((section(".nvFatBinSegment"))) = {
    0x466243b1, 1, cuda_image, 0};
static void **cuda_handle;

/* Objects from the old driver, and nvcc's, each bring a function that registers their symbols. */
static void (*cuda_modules[CUDA_MODULE_COUNT + 1])(void **);
static int cuda_modules_seen;

static void register_cuda_entry(const struct entry *it) {
  void **handle = cuda_handle;
  char *name = it->name;
  if (it->kind != CUDA)
    return;
  if (it->size == 0)
    __cudaRegisterFunction(handle, it->address, name, name, -1, 0, 0, 0, 0, 0);
  else if (TYPE(it) == VARIABLE)
    __cudaRegisterVar(handle, it->address, name, name, IS_EXTERN(it), it->size, IS_CONSTANT(it), 0);
  else if (TYPE(it) == MANAGED && it->pointer_slot && __cudaRegisterManagedVar)
    __cudaRegisterManagedVar(handle, it->pointer_slot, name, name, IS_EXTERN(it), it->size,
                             IS_CONSTANT(it), 0);
  else if (TYPE(it) == SURFACE && __cudaRegisterSurface)
    __cudaRegisterSurface(handle, it->address, (const void **)name, name, it->data, IS_EXTERN(it));
  else if (TYPE(it) == TEXTURE && __cudaRegisterTexture)
    __cudaRegisterTexture(handle, it->address, (const void **)name, name, it->data,
                          IS_NORMALIZED(it), IS_EXTERN(it));
}

static void unregister_cuda(void) { __cudaUnregisterFatBinary(cuda_handle); }

static void register_cuda(void) {
  cuda_handle = __cudaRegisterFatBinary(&cuda_wrapper);
  for (size_t i = 0; i < COUNT(entries); i++)
    register_cuda_entry(entries_begin + i);
  for (size_t i = 0; i < COUNT(cuda_entries); i++) {
    struct entry entry = upgraded(cuda_entries_begin + i, CUDA);
    register_cuda_entry(&entry);
  }
  for (int i = 0; i < cuda_modules_seen; i++)
    cuda_modules[i](cuda_handle);
  __cudaRegisterFatBinaryEnd(cuda_handle);
  atexit(unregister_cuda);
}

#if CUDA_MODULE_COUNT == 0
EARLY static void start_cuda(void) { register_cuda(); }
#endif

/* Registration cannot be reopened, so it waits for the constructor of the last such object. */
#define CUDA_MODULE(function)                                                     \
  HIDDEN void function(void (*module)(void **), void *wrapper, void *id, void (*keep)(void *)) { \
    if (cuda_modules_seen == CUDA_MODULE_COUNT)                                   \
      return;                                                                     \
    cuda_modules[cuda_modules_seen++] = module;                                   \
    if (cuda_modules_seen == CUDA_MODULE_COUNT)                                   \
      register_cuda();                                                            \
  }
