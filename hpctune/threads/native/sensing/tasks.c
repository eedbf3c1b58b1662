#include "tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system/files.h"

enum { TASKS_PER_SAMPLE = 8 };

/* The kernel lists threads in the order they started, so a known one is at `count` or later. */
static void keep(struct tasks *tasks, int known_count, int id) {
    int known = tasks->count;
    while (known < known_count && tasks->list[known].id != id) known++;
    tasks->list[tasks->count++] =
        known < known_count ? tasks->list[known] : (struct task){.id = id};
}

/* Without opendir: a first malloc in this thread would reserve 64 MB of address space. */
static void list_again(struct tasks *tasks, int ignored_id) {
    int known_count = tasks->count, folder = file_open("/proc/self/task", O_DIRECTORY, 0);
    tasks->count = tasks->next = 0;
    if (folder < 0) return;
    _Alignas(struct dirent) char entries[2048] = "";
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size && tasks->count < MOST_TASKS;) {
            const struct dirent *entry = (const void *)(entries + at);
            const char *name = entry->d_name;
            int id = (int)take_number(&name);
            if (id && id != ignored_id) keep(tasks, known_count, id);
            at += entry->d_reclen;
        }
    }
    file_close(folder);
}

static void read_delay(struct task *task, double now) {
    char path[48], text[96];
    snprintf(path, sizeof path, "/proc/self/task/%d/schedstat", task->id);
    task->rate = 0;
    if (!read_text(path, text, sizeof text)) return;
    const char *field = text;
    take_number(&field);
    uint64_t delay = take_number(&field);
    double waited = task->read_at && delay > task->delay ? 1e-9 * (double)(delay - task->delay) : 0;
    if (waited) task->rate = LESSER(1, waited / (now - task->read_at));
    task->delay = delay, task->read_at = now;
    task->waited += waited;
}

double tasks_sample(struct tasks *tasks, int ignored_id, double now) {
    if (tasks->next == tasks->count) list_again(tasks, ignored_id);
    for (int i = 0; i < TASKS_PER_SAMPLE && tasks->next < tasks->count; i++) {
        struct task *task = &tasks->list[tasks->next++];
        read_delay(task, now);
        tasks->longest_wait = GREATER(tasks->longest_wait, task->waited);
    }
    /* Of all, or one delayed thread of a wide team would show in few samples. */
    double highest = 0;
    for (int i = 0; i < tasks->count; i++) highest = GREATER(highest, tasks->list[i].rate);
    return highest;
}

double tasks_waiting(const struct tasks *tasks) {
    double total = 0;
    for (int i = 0; i < tasks->count; i++) total += tasks->list[i].rate;
    return total;
}

void tasks_add_cpus(const struct tasks *tasks, cpu_set_t *cpus) {
    cpu_set_t own;
    for (int i = 0; i < tasks->count; i++)
        if (!sched_getaffinity(tasks->list[i].id, sizeof own, &own)) CPU_OR(cpus, cpus, &own);
}
