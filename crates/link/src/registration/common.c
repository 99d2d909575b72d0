/* Offload entries: the kernels and variables that each host compile lists for registration. */

typedef __SIZE_TYPE__ size_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __UINTPTR_TYPE__ uintptr_t;

#define HIDDEN __attribute__((visibility("hidden")))
#define WEAK __attribute__((weak))
/* Before any constructor of the program, which may use a device. */
#define EARLY __attribute__((constructor(101)))

int atexit(void (*)(void));

/* As Clang 22 writes it, for every kind, in one section. */
struct entry {
  uint64_t zero;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  char *name;
  uint64_t size, data;
  void *pointer_slot;
};

/* As Clang 19 writes it, in a section for each kind. */
struct old_entry {
  void *address;
  char *name;
  size_t size;
  uint32_t flags, data;
};

enum kind { OPENMP = 1, CUDA = 2, HIP = 4 };

#ifdef SECTION_SUFFIX
/* `ld -r` renames the sections, so that a later link does not register their entries again. It
   drops empty ones, and the later link must keep the others. */
#define SECTION_FLAGS "awR"
#define BOUND HIDDEN WEAK
#else
#define SECTION_SUFFIX ""
#define SECTION_FLAGS "aw"
#define BOUND HIDDEN
#endif

/* The empty part makes the linker define the bounds even if no object has entries. */
#define ENTRIES(type, name, section)                                                     \
  __asm__(".pushsection " section ",\"" SECTION_FLAGS "\",%progbits\n.balign 8\n.popsection"); \
  extern BOUND type name##_begin[] __asm__("__start_" section SECTION_SUFFIX);           \
  extern BOUND type name##_end[] __asm__("__stop_" section SECTION_SUFFIX);

#define COUNT(name) (((uintptr_t)name##_end - (uintptr_t)name##_begin) / sizeof *name##_begin)

ENTRIES(struct entry, entries, "llvm_offload_entries")

static struct entry upgraded(const struct old_entry *old, enum kind kind) {
  struct entry entry = {0, 1, kind, old->flags, old->address, old->name, old->size, old->data, 0};
  return entry;
}

/* The flags of a CUDA or HIP variable. An entry of size 0 is a kernel. */
enum { VARIABLE, MANAGED, SURFACE, TEXTURE };
#define TYPE(entry) ((entry)->flags & 7)
#define IS_EXTERN(entry) ((entry)->flags >> 3 & 1)
#define IS_CONSTANT(entry) ((entry)->flags >> 4 & 1)
#define IS_NORMALIZED(entry) ((entry)->flags >> 5 & 1)

struct fatbin_wrapper {
  uint32_t magic, version;
  const void *image, *unused;
};
