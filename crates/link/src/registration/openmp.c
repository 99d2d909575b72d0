/* Registers the OpenMP images, which lie in offload binaries, one after another. */

struct device_image {
  const char *begin, *end;
  void *entries_begin, *entries_end;
};

struct descriptor {
  int image_count;
  struct device_image *images;
  void *entries_begin, *entries_end;
};

void __tgt_register_lib(struct descriptor *);
void __tgt_unregister_lib(struct descriptor *);
void *malloc(size_t);
void free(void *);

extern HIDDEN const char openmp_images[];
ENTRIES(struct old_entry, omp_entries, "omp_offloading_entries")

static struct device_image device_images[OPENMP_IMAGE_COUNT];
static struct descriptor descriptor = {OPENMP_IMAGE_COUNT, device_images};
static void *merged_entries;

static void *allocate_merged(size_t entry_size) {
  merged_entries = malloc((COUNT(entries) + COUNT(omp_entries)) * entry_size);
  if (!merged_entries)
    __builtin_trap();
  return descriptor.entries_begin = merged_entries;
}

/* The runtime takes one table in its own release's layout. Objects may come from either.
   Entries of other kinds are left out: Clang 22's runtime crashes on a CUDA kernel's. */
#if RUNTIME_HAS_OLD_ENTRIES
static void find_entries(void) {
  descriptor.entries_begin = omp_entries_begin;
  descriptor.entries_end = omp_entries_end;
  if (COUNT(entries) == 0)
    return;
  struct old_entry *next = allocate_merged(sizeof *next);
  for (size_t i = 0; i < COUNT(omp_entries); i++)
    *next++ = omp_entries_begin[i];
  for (size_t i = 0; i < COUNT(entries); i++) {
    const struct entry *it = entries_begin + i;
    if (it->kind == OPENMP)
      *next++ = (struct old_entry){it->address, it->name, it->size, it->flags, it->data};
  }
  descriptor.entries_end = next;
}
#else
static void find_entries(void) {
  descriptor.entries_begin = entries_begin;
  descriptor.entries_end = entries_end;
  size_t usable = 0;
  for (size_t i = 0; i < COUNT(entries); i++)
    usable += entries_begin[i].kind == OPENMP;
  if (usable == COUNT(entries) + COUNT(omp_entries))
    return;
  struct entry *next = allocate_merged(sizeof *next);
  for (size_t i = 0; i < COUNT(entries); i++)
    if (entries_begin[i].kind == OPENMP)
      *next++ = entries_begin[i];
  for (size_t i = 0; i < COUNT(omp_entries); i++)
    *next++ = upgraded(omp_entries_begin + i, OPENMP);
  descriptor.entries_end = next;
}
#endif

static void unregister_openmp(void) {
  __tgt_unregister_lib(&descriptor);
  free(merged_entries);
}

EARLY static void register_openmp(void) {
  enum { TOTAL_SIZE = 1, ENTRY_OFFSET = 2, IMAGE_OFFSET = 3, IMAGE_SIZE = 4 };
  find_entries();
  const char *binary = openmp_images;
  for (struct device_image *it = device_images; it < device_images + OPENMP_IMAGE_COUNT; it++) {
    const uint64_t *header = (const uint64_t *)binary;
    const uint64_t *entry = (const uint64_t *)(binary + header[ENTRY_OFFSET]);
    it->begin = binary + entry[IMAGE_OFFSET];
    it->end = it->begin + entry[IMAGE_SIZE];
    it->entries_begin = descriptor.entries_begin;
    it->entries_end = descriptor.entries_end;
    binary += header[TOTAL_SIZE];
  }
  __tgt_register_lib(&descriptor);
  atexit(unregister_openmp);
}
