#include "objects.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "files.h"

struct search {
    const void *address; /* or else: */
    int number;
    struct object *found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct search *search = context;
    struct object object = {info->dlpi_addr, info->dlpi_name, info->dlpi_phdr, info->dlpi_phnum};
    if (search->address ? !object_contains(&object, search->address) : search->number-- > 0)
        return 0;
    *search->found = object;
    return 1;
}

bool object_at(const void *address, struct object *found) {
    return address && dl_iterate_phdr(visit, &(struct search){address, 0, found});
}

bool object_numbered(int number, struct object *found) {
    return dl_iterate_phdr(visit, &(struct search){NULL, number, found});
}

const ElfW(Phdr) * object_segment(const struct object *object, const void *address) {
    for (int i = 0; i < object->header_count; i++) {
        const ElfW(Phdr) *header = &object->headers[i];
        uintptr_t offset = (uintptr_t)address - object->base - header->p_vaddr;
        if (header->p_type == PT_LOAD && offset < header->p_memsz) return header;
    }
    return NULL;
}

bool object_can_read(const struct object *object, const void *start, size_t size) {
    const ElfW(Phdr) *segment = object_segment(object, start);
    if (!segment || !(segment->p_flags & PF_R)) return false;
    uintptr_t offset = (uintptr_t)start - object->base - segment->p_vaddr;
    return offset < segment->p_filesz && size <= segment->p_filesz - offset;
}

const ElfW(Phdr) * object_header(const struct object *object, unsigned type) {
    for (int i = 0; i < object->header_count; i++)
        if (object->headers[i].p_type == type) return &object->headers[i];
    return NULL;
}

static bool read_id_note(const char *notes, const ElfW(Phdr) * header, char *id) {
    size_t padding = header->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= header->p_memsz;) {
        ElfW(Nhdr) note;
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note, content = (name + note.n_namesz + padding) & ~padding;
        at = (content + note.n_descsz + padding) & ~padding;
        if (at > header->p_memsz || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 ||
            memcmp(notes + name, "GNU", 4))
            continue;
        for (size_t i = 0; i < LESSER(note.n_descsz, BUILD_ID_SIZE / 2); i++)
            snprintf(id + 2 * i, 3, "%02x", (unsigned char)notes[content + i]);
        return true;
    }
    return false;
}

/* Reads the file, since hashing the mapped code would make all of it resident. */
static void hash_file(const char *path, char *id) {
    int file = file_open(path, O_RDONLY, 0);
    if (file < 0) return;
    uint64_t hash = 0, words[256] = {0};
    long offset = 0, got;
    for (; (got = file_read(file, words, sizeof words, offset)) > 0; offset += got) {
        for (long i = 0; i < (got + 7) / 8; i++) {
            hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15u + 1;
            hash ^= hash >> 32;
        }
    }
    file_close(file);
    if (got == 0) snprintf(id, BUILD_ID_SIZE, "%016lx%lx", hash, offset);
}

void object_build_id(const struct object *object, char id[BUILD_ID_SIZE]) {
    id[0] = '\0';
    for (int i = 0; i < object->header_count; i++) {
        const ElfW(Phdr) *header = &object->headers[i];
        const char *notes = (const char *)(object->base + header->p_vaddr);
        if (header->p_type == PT_NOTE && object_can_read(object, notes, header->p_memsz) &&
            read_id_note(notes, header, id))
            return;
    }
    if (object->path) hash_file(*object->path ? object->path : "/proc/self/exe", id);
}

struct held {
    void (*work)(void *);
    void *context;
};

static int work_once(struct dl_phdr_info *info, size_t size, void *argument) {
    const struct held *held = argument;
    held->work(held->context);
    return 1;
}

void objects_hold(void (*work)(void *), void *context) {
    dl_iterate_phdr(work_once, &(struct held){work, context});
}

static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

void objects_before_fork(void) { pthread_mutex_lock(&fork_lock); }

void objects_after_fork(void) { pthread_mutex_unlock(&fork_lock); }

void objects_hold_between_forks(void (*work)(void *), void *context) {
    pthread_mutex_lock(&fork_lock);
    objects_hold(work, context);
    pthread_mutex_unlock(&fork_lock);
}
