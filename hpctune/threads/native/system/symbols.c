#include "symbols.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util.h"

/* The first entry with this tag, from `entry` on or from the start. */
static const ElfW(Dyn) *
    dynamic_entry(const struct object *object, const ElfW(Dyn) * entry, long tag) {
    const ElfW(Phdr) *header = object_header(object, PT_DYNAMIC);
    if (!entry && header) entry = (const void *)(object->base + header->p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry;
    return NULL;
}

static const void *dynamic_table(const struct object *object, long tag) {
    const ElfW(Dyn) *entry = dynamic_entry(object, NULL, tag);
    if (!entry) return NULL;
    /* The loader relocates these addresses, unless the section is read-only. */
    uintptr_t address = entry->d_un.d_ptr;
    return (const void *)(address < object->base ? object->base + address : address);
}

bool object_needs(const struct object *object, const struct object *library) {
    const char *strings = dynamic_table(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = NULL; (entry = dynamic_entry(object, entry, DT_NEEDED)); entry++)
        if (!strcmp(basename(strings + entry->d_un.d_val), basename(library->path))) return true;
    return false;
}

struct object object_root(struct object object) {
    struct object earlier;
    for (int i = 0; object_numbered(i, &earlier) && earlier.headers != object.headers; i++)
        if (object_needs(&earlier, &object)) return object_root(earlier);
    return object;
}

/* The part of the symbol table that can hold this name: one chain of the GNU hash table, or all. */
static void symbol_range(const struct object *object, const char *name, uint32_t *first,
                         uint32_t *end) {
    const uint32_t *table = dynamic_table(object, DT_GNU_HASH);
    if (!table) {
        table = dynamic_table(object, DT_HASH);
        *first = 0, *end = table ? table[1] : 0;
        return;
    }
    uint32_t hash = 5381, bucket_count = table[0], first_hashed = table[1];
    while (*name) hash = 33 * hash + (unsigned char)*name++;
    const uint32_t *buckets = table + 4 + 2 * table[2], *chains = buckets + bucket_count;
    *end = *first = bucket_count ? buckets[hash % bucket_count] : 0;
    while (*first && !(chains[(*end)++ - first_hashed] & 1)) continue;
}

void *object_function(const struct object *object, const char *name) {
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *strings = dynamic_table(object, DT_STRTAB);
    uint32_t i, end;
    for (symbol_range(object, name, &i, &end); i < end; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            !strcmp(strings + symbols[i].st_name, name))
            return (void *)(object->base + symbols[i].st_value);
    return NULL;
}

bool object_has_import(const struct object *object, bool (*is_wanted)(struct import, void *),
                       void *context) {
    static const long tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *strings = dynamic_table(object, DT_STRTAB);
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        const ElfW(Rela) *relocations = dynamic_table(object, tables[table][0]);
        const ElfW(Dyn) *size = dynamic_entry(object, NULL, tables[table][1]);
        size_t count = relocations && size ? size->d_un.d_val / sizeof *relocations : 0;
        for (size_t i = 0; i < count; i++) {
            size_t symbol = ELF64_R_SYM(relocations[i].r_info);
            if (!symbol || symbols[symbol].st_shndx != SHN_UNDEF) continue;
            struct import import = {strings + symbols[symbol].st_name, NULL,
                                    object->base + relocations[i].r_offset};
            memcpy(&import.target, (const void *)import.slot, 8);
            if (is_wanted(import, context)) return true;
        }
    }
    return false;
}

bool object_rebind(const struct object *object, struct import import, const void *function) {
    const ElfW(Phdr) *segment = object_segment(object, (const void *)import.slot);
    if (import.slot % sizeof function || !segment || !(segment->p_flags & PF_W)) return false;
    size_t size = (size_t)getpagesize();
    uintptr_t page = import.slot / size;
    /* The loader rounds both ends of the read-only part down. */
    const ElfW(Phdr) *read_only = object_header(object, PT_GNU_RELRO);
    uintptr_t start = read_only ? object->base + read_only->p_vaddr : 0;
    bool is_protected =
        read_only && page >= start / size && page < (start + read_only->p_memsz) / size;
    if (is_protected && mprotect((void *)(page * size), size, PROT_READ | PROT_WRITE)) return false;
    __atomic_store_n((const void **)import.slot, function, __ATOMIC_RELEASE);
    if (is_protected) mprotect((void *)(page * size), size, PROT_READ);
    return true;
}
