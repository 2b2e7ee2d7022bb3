/* The kernel's limits for this process: resource limits, cgroups and free memory.

   Files are read without stdio, which would allocate from the program's heap. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sdfg.h"

enum { MAX_PATH_BYTES = 512, MAX_RECORD_BYTES = 2048 };

typedef _Bool record_visitor(char *record, void *state);

/* Call `visit` on each record of the file `directory`/`name` until it returns true, and return whether it
   did. Records end with `separator`; those above MAX_RECORD_BYTES are skipped. */
static _Bool scan_records(const char *directory, const char *name, char separator, record_visitor *visit, void *state) {
  char buffer[MAX_RECORD_BYTES + 1];
  int cancel_state, saved_errno = errno;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  snprintf(buffer, sizeof buffer, "%s/%s", directory, name);
  const int file = open(buffer, O_RDONLY | O_CLOEXEC);
  _Bool is_found = 0, is_overlong = 0;
  for (long length = 0, count = 1; file >= 0 && count > 0 && !is_found;) {
    count = read(file, buffer + length, MAX_RECORD_BYTES - length);
    if (count > 0)
      length += count;
    else if (length)
      buffer[length++] = separator;
    char *record = buffer;
    for (char *end; !is_found && (end = memchr(record, separator, buffer + length - record)); record = end + 1)
      *end = 0, is_found = !is_overlong && visit(record, state), is_overlong = 0;
    memmove(buffer, record, length -= record - buffer);
    if (length == MAX_RECORD_BYTES) length = 0, is_overlong = 1;
  }
  if (file >= 0) close(file);
  pthread_setcancelstate(cancel_state, 0);
  errno = saved_errno;
  return is_found;
}

typedef struct {
  const char *prefix;
  long field, value;
} number_query;

static _Bool parse_number(char *record, void *state) {
  number_query *query = state;
  if (strncmp(record, query->prefix, strlen(query->prefix))) return 0;
  char *start, *end = record + strlen(query->prefix);
  for (long field = 0; field <= query->field; field++) query->value = strtol(start = end, &end, 10);
  if (end == start) query->value = -1;
  return 1;
}

/* Return the number at index `field` after `prefix`, in the first line with that prefix, or -1. */
static long read_number(const char *directory, const char *name, const char *prefix, long field) {
  number_query query = {prefix, field, -1};
  scan_records(directory, name, '\n', parse_number, &query);
  return query.value;
}

/* Return the minimum of `value` and `limit`. A negative `limit` means unlimited. */
static long apply_limit(long value, long limit) { return limit >= 0 && limit < value ? limit : value; }

static _Bool has_list_item(char *list, const char *name) {
  for (char *item; (item = strsep(&list, ","));)
    if (!strcmp(item, name)) return 1;
  return 0;
}

typedef struct {
  const char *controller;
  _Bool is_version_1;
  char path[MAX_PATH_BYTES], directory[2 * MAX_PATH_BYTES];
  long mount_point_length;
} cgroup;

/* Parse a `line` of /proc/self/cgroup. A version 1 hierarchy with the controller overrides version 2. */
static _Bool parse_membership(char *line, void *state) {
  cgroup *group = state;
  strsep(&line, ":");
  char *controllers = strsep(&line, ":");
  if (!line || (*controllers && !(group->is_version_1 = has_list_item(controllers, group->controller)))) return 0;
  snprintf(group->path, sizeof group->path, "%s", line);
  return group->is_version_1;
}

/* Parse a `line` of /proc/self/mountinfo. A container's mount shows only the subtree below its `root`. */
static _Bool parse_mount(char *line, void *state) {
  cgroup *group = state;
  char *tail = strstr(line, " - "), *root = 0;
  if (!tail) return 0;
  tail += 3;
  if (strcmp(strsep(&tail, " "), group->is_version_1 ? "cgroup" : "cgroup2")) return 0;
  strsep(&tail, " ");
  if (group->is_version_1 && !has_list_item(tail, group->controller)) return 0;
  for (int field = 0; field < 4; field++) root = strsep(&line, " ");
  const char *mount_point = strsep(&line, " ");
  if (!mount_point || strlen(mount_point) >= MAX_PATH_BYTES) return 0;
  const long root_length = strcmp(root, "/") ? strlen(root) : 0;
  const _Bool is_below = !strncmp(group->path, root, root_length) && group->path[root_length] == '/';
  snprintf(group->directory, sizeof group->directory, "%s%s", mount_point, is_below ? group->path + root_length : "");
  group->mount_point_length = strlen(mount_point);
  return 1;
}

/* Return the minimum of `read_limit` over this process's cgroup and its ancestors, or LONG_MAX. */
static long find_cgroup_minimum(const char *controller, long read_limit(const char *directory)) {
  cgroup group = {controller};
  long minimum = LONG_MAX;
  scan_records("/proc/self", "cgroup", '\n', parse_membership, &group);
  if (!*group.path || !scan_records("/proc/self", "mountinfo", '\n', parse_mount, &group)) return minimum;
  for (char *end = strchr(group.directory, 0); end; end = strrchr(group.directory + group.mount_point_length, '/')) {
    *end = 0;
    minimum = apply_limit(minimum, read_limit(group.directory));
  }
  return minimum;
}

static long read_memory_limit(const char *directory) {
  const long limit = read_number(directory, "memory.max", "", 0);
  return limit >= 0 ? limit : read_number(directory, "memory.limit_in_bytes", "", 0);
}

/* Return the free bytes of the cgroup in `directory`, or -1. The page cache counts as free, since it is
   reclaimable. */
static long read_free_memory(const char *directory) {
  const long limit = read_memory_limit(directory);
  if (limit < 0 || limit > LONG_MAX / 2) return -1;
  long used_bytes = read_number(directory, "memory.stat", "anon ", 0);
  if (used_bytes < 0) used_bytes = read_number(directory, "memory.stat", "total_rss ", 0);
  return used_bytes < limit ? limit - used_bytes : 0;
}

static long read_task_limit(const char *directory) { return read_number(directory, "pids.max", "", 0); }

static long get_resource_limit(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) || limit.rlim_cur > LONG_MAX ? LONG_MAX : (long)limit.rlim_cur;
}

long sdfg_get_address_space_limit(void) {
  return apply_limit(get_resource_limit(RLIMIT_AS), get_resource_limit(RLIMIT_DATA));
}

long sdfg_get_task_limit(void) {
  return apply_limit(get_resource_limit(RLIMIT_NPROC), find_cgroup_minimum("pids", read_task_limit));
}

long sdfg_get_total_memory(void) {
  const long physical_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return apply_limit(find_cgroup_minimum("memory", read_memory_limit), physical_bytes) / sdfg_count_local_ranks();
}

long sdfg_get_free_memory(void) {
  const long available_bytes = 1024 * read_number("/proc", "meminfo", "MemAvailable:", 0);
  return apply_limit(find_cgroup_minimum("memory", read_free_memory), available_bytes) / sdfg_count_local_ranks();
}

long sdfg_get_resident_memory(void) { return read_number("/proc/self", "statm", "", 1) * sysconf(_SC_PAGESIZE); }
