/* Registers the HIP fat binary for objects from the new driver. Those from the old driver
   register themselves, through the same handle: whoever finds it null registers the binary. */

void **__hipRegisterFatBinary(void *);
void __hipUnregisterFatBinary(void **);
void __hipRegisterFunction(void **, const void *, char *, const char *, unsigned, void *, void *,
                           void *, void *, int *);
void __hipRegisterVar(void **, void *, char *, char *, int, size_t, int, int);
void __hipRegisterManagedVar(void **, void **, void *, const char *, size_t, unsigned);
void __hipRegisterSurface(void **, void *, char *, char *, int, int);
void __hipRegisterTexture(void **, void *, char *, char *, int, int, int);

extern HIDDEN const char hip_image[];
extern HIDDEN void **hip_handle;
ENTRIES(struct old_entry, hip_entries, "hip_offloading_entries")

static struct fatbin_wrapper hip_wrapper __attribute__((section(".hipFatBinSegment"))) = {
    0x48495046, 1, hip_image, 0};

/* Clang 19's entry for a managed variable lacks the pointer through which the host reaches it,
   and its alignment. The pointer is found by name; the initial value is aligned well enough. */
static void complete_managed(struct entry *it) {
  uintptr_t bits = (uintptr_t)it->address | 4096;
  it->data = bits & -bits;
  for (void *const *pair = managed_pairs; *pair; pair += 2)
    if (pair[0] == it->address)
      it->pointer_slot = pair[1];
}

static void register_hip_entry(const struct entry *it) {
  void **handle = hip_handle;
  char *name = it->name;
  if (it->kind != HIP)
    return;
  if (it->size == 0)
    __hipRegisterFunction(handle, it->address, name, name, -1, 0, 0, 0, 0, 0);
  else if (TYPE(it) == VARIABLE)
    __hipRegisterVar(handle, it->address, name, name, IS_EXTERN(it), it->size, IS_CONSTANT(it), 0);
  else if (TYPE(it) == MANAGED && it->pointer_slot)
    __hipRegisterManagedVar(handle, it->pointer_slot, it->address, name, it->size, it->data);
  else if (TYPE(it) == SURFACE)
    __hipRegisterSurface(handle, it->address, name, name, it->data, IS_EXTERN(it));
  else if (TYPE(it) == TEXTURE)
    __hipRegisterTexture(handle, it->address, name, name, it->data, IS_NORMALIZED(it),
                         IS_EXTERN(it));
}

static void unregister_hip(void) {
  if (hip_handle)
    __hipUnregisterFatBinary(hip_handle);
  hip_handle = 0;
}

EARLY static void register_hip(void) {
  if (!hip_handle)
    hip_handle = __hipRegisterFatBinary(&hip_wrapper);
  for (size_t i = 0; i < COUNT(entries); i++)
    register_hip_entry(entries_begin + i);
  for (size_t i = 0; i < COUNT(hip_entries); i++) {
    struct entry entry = upgraded(hip_entries_begin + i, HIP);
    if (TYPE(&entry) == MANAGED)
      complete_managed(&entry);
    register_hip_entry(&entry);
  }
  atexit(unregister_hip);
}
