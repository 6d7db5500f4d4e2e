/* Limits on memory and processor time, from cgroups of either version. */
#include "runtime/placement/share.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_CAPACITY = PATH_MAX + 256 };

/* A file's first two numbers. What is absent, or "max", is 0. */
typedef struct {
    double first;
    double second;
} Numbers;

static Numbers read_numbers(Arena *arena, const char *folder, const char *name) {
    Numbers numbers = {0};
    char line[LINE_CAPACITY];
    FILE *file = fopen(arena_format(arena, "%s/%s", folder, name), "re");
    if (!file) {
        return numbers;
    }
    if (fgets(line, sizeof line, file)) {
        char *rest = NULL;
        numbers.first = strtod(line, &rest);
        numbers.second = strtod(rest, NULL);
    }
    fclose(file);
    return numbers;
}

static void tighten(double *limit, double amount, double unit) {
    if (amount > 0 && unit > 0 && (*limit == 0 || amount / unit < *limit)) {
        *limit = amount / unit;
    }
}

static void read_group(Arena *arena, const char *folder, GroupLimits *limits) {
    tighten(&limits->memory_bytes, read_numbers(arena, folder, "memory.max").first, 1);
    tighten(&limits->memory_bytes, read_numbers(arena, folder, "memory.limit_in_bytes").first, 1);
    Numbers quota = read_numbers(arena, folder, "cpu.max");
    tighten(&limits->processors, quota.first, quota.second);
    tighten(&limits->processors, read_numbers(arena, folder, "cpu.cfs_quota_us").first,
            read_numbers(arena, folder, "cpu.cfs_period_us").first);
}

/* A line is "id:controllers:path". In a container only the top of the path's folders exists. */
static void read_hierarchy(Arena *arena, const char *root, char *line, GroupLimits *limits) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    char *path = strsep(&line, "\n");
    if (!path || (*controllers && !strstr(controllers, "memory") && !strstr(controllers, "cpu"))) {
        return;
    }
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        read_group(arena, arena_format(arena, "%s/sys/fs/cgroup/%s%s", root, controllers, path), limits);
    }
}

GroupLimits group_limits(const char *root) {
    GroupLimits limits = {0};
    Arena scratch = {0};
    FILE *file = fopen(arena_format(&scratch, "%s/proc/self/cgroup", root), "re");
    if (file) {
        char line[LINE_CAPACITY];
        while (fgets(line, sizeof line, file)) {
            read_hierarchy(&scratch, root, line, &limits);
        }
        fclose(file);
    }
    arena_release(&scratch);
    return limits;
}
