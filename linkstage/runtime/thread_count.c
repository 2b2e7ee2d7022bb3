/* The default thread count and the workers' CPU affinity. This follows resources.c in one file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

#include "sdfg.h"

enum { MAX_CPUS = 4096, MAX_WRAPPER_DEPTH = 8 };
typedef struct {
  cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
} cpu_mask;

extern int omp_in_parallel(void) __attribute__((weak));
extern int omp_get_num_places(void) __attribute__((weak));
extern int omp_get_place_num_procs(int place) __attribute__((weak));
extern void omp_get_place_proc_ids(int place, int *cpus) __attribute__((weak));

static cpu_mask openmp_mask; /* Empty unless an OpenMP library binds threads. */
static long default_thread_count;

static long count_cpus(const cpu_mask *mask) { return CPU_COUNT_S(sizeof *mask, mask->sets); }

static _Bool get_affinity(pid_t process, cpu_mask *mask) {
  return !sched_getaffinity(process, sizeof *mask, mask->sets);
}

static long parse_environment_number(const char *name) {
  const char *text = getenv(name);
  return text ? strtol(text, 0, 10) : 0;
}

/* Return `linked`, or else look up `name` in the loaded OpenMP libraries. Python loads them with RTLD_LOCAL,
   so a weak reference does not resolve. */
static void *find_openmp_function(void *linked, const char *name) {
#ifdef SDFG_SHARED
  static const char *const libraries[] = {"libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so"};
  for (unsigned index = 0; !linked && index < sizeof libraries / sizeof *libraries; index++) {
    void *library = dlopen(libraries[index], RTLD_LAZY | RTLD_NOLOAD);
    if (library) linked = dlsym(library, name), dlclose(library);
  }
#endif
  return linked;
}

/* Set openmp_mask to the union of all OpenMP places. The affinity mask is too small, since libgomp binds the
   main thread to the first place before any of the program's constructors run. */
static void read_openmp_places(void) {
  if (!getenv("OMP_PROC_BIND") && !getenv("OMP_PLACES") && !getenv("GOMP_CPU_AFFINITY")) return;
  int (*count_places)(void) = find_openmp_function(omp_get_num_places, "omp_get_num_places");
  int (*count_place_cpus)(int) = find_openmp_function(omp_get_place_num_procs, "omp_get_place_num_procs");
  void (*list_place_cpus)(int, int *) = find_openmp_function(omp_get_place_proc_ids, "omp_get_place_proc_ids");
  for (int place = 0; count_places && count_place_cpus && list_place_cpus && place < count_places(); place++) {
    int cpu_count = count_place_cpus(place), cpus[cpu_count + 1];
    list_place_cpus(place, cpus);
    for (int index = 0; index < cpu_count; index++) CPU_SET_S(cpus[index], sizeof openmp_mask, openmp_mask.sets);
  }
}

static long read_cpu_quota(const char *directory) {
  long quota = read_number(directory, "cpu.max", "", 0);
  const _Bool is_version_2 = quota > 0;
  if (!is_version_2 && (quota = read_number(directory, "cpu.cfs_quota_us", "", 0)) <= 0) return -1;
  const long period = read_number(directory, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", "", is_version_2);
  return period > 0 ? (quota + period - 1) / period : -1;
}

/* Add the size of `range`, one item of a list such as `0-3,8`, to `cpu_count`. */
static _Bool add_cpu_range(char *range, void *cpu_count) {
  char *end;
  const long first = strtol(range, &end, 10);
  if (end != range) *(long *)cpu_count += *end == '-' ? strtol(end + 1, 0, 10) - first + 1 : 1;
  return 0;
}

static long read_cpuset_size(const char *directory) {
  long cpu_count = 0;
  scan_records(directory, "cpuset.cpus.effective", ',', add_cpu_range, &cpu_count);
  if (!cpu_count) scan_records(directory, "cpuset.effective_cpus", ',', add_cpu_range, &cpu_count);
  return cpu_count ?: -1;
}

/* The variables of Open MPI; Hydra (MPICH, Intel MPI, MVAPICH); mpirun_rsh; PALS; Cray's PMI; and Slurm.
   Slurm's is last, since the other launchers may start their daemons through it. */
static const char *const rank_count_variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE",
                                                   "MPI_LOCALNRANKS",
                                                   "MV2_COMM_WORLD_LOCAL_SIZE",
                                                   "PALS_LOCAL_SIZE",
                                                   "PMI_LOCAL_SIZE",
                                                   "SLURM_STEP_TASKS_PER_NODE",
                                                   0};

static const char *find_rank_count_variable(void) {
  const char *const *name = rank_count_variables;
  while (*name && parse_environment_number(*name) <= 0) name++;
  return *name;
}

static _Bool is_slurm_variable(const char *name) { return !strncmp(name, "SLURM_", 6); }

long sdfg_count_local_ranks(void) {
  const char *name = find_rank_count_variable();
  if (!name) return 1;
  /* Slurm lists the count for each node, with repeats: `4(x2),3`. */
  long node = is_slurm_variable(name) ? parse_environment_number("SLURM_NODEID") : 0, rank_count;
  char *item = getenv(name);
  do {
    rank_count = strtol(item, &item, 10);
    node -= strncmp(item, "(x", 2) ? 1 : strtol(item + 2, 0, 10);
  } while (node >= 0 && (item = strchr(item, ',')) && *++item);
  return rank_count > 0 ? rank_count : 1;
}

static _Bool is_definition_of(char *definition, void *name) {
  return !strncmp(definition, name, strlen(name)) && definition[strlen(name)] == '=';
}

/* Return the nearest ancestor process whose environment lacks `variable`. Ancestors that have it are wrapper
   scripts. */
static pid_t find_launcher(const char *variable) {
  pid_t process = getppid();
  for (int depth = 0; depth < MAX_WRAPPER_DEPTH && process > 1; depth++) {
    char directory[32];
    snprintf(directory, sizeof directory, "/proc/%d", process);
    if (!scan_records(directory, "environ", 0, is_definition_of, (void *)variable)) break;
    process = read_number(directory, "status", "PPid:", 0);
  }
  return process;
}

typedef struct {
  const cpu_mask *mask;
  long process_count;
} mask_query;

static _Bool count_if_same_mask(char *process, void *state) {
  mask_query *query = state;
  cpu_mask mask;
  query->process_count +=
      atoi(process) > 0 && get_affinity(atoi(process), &mask) && !memcmp(&mask, query->mask, sizeof mask);
  return 0;
}

/* Return the number of the job's CPUs on this node that this rank may use. `mask` is its affinity, and
   `cpu_count` its CPU count without other ranks. The launcher's mask covers all ranks: a rank with an
   exclusive mask keeps its CPUs, and ranks with equal masks divide them. */
static long divide_among_ranks(const char *variable, long rank_count, const cpu_mask *mask, long cpu_count) {
  long job_cpu_count = apply_limit(find_cgroup_minimum("cpuset", read_cpuset_size), sysconf(_SC_NPROCESSORS_ONLN));
  const pid_t launcher = find_launcher(variable);
  cpu_mask job_mask, intersection;
  if (launcher > 0 && get_affinity(launcher, &job_mask)) {
    CPU_AND_S(sizeof intersection, intersection.sets, mask->sets, job_mask.sets);
    const _Bool covers_rank = count_cpus(&intersection) == count_cpus(mask) && count_cpus(&job_mask) >= cpu_count;
    if (covers_rank) job_cpu_count = apply_limit(job_cpu_count, count_cpus(&job_mask));
  }
  if (is_slurm_variable(variable))
    job_cpu_count = apply_limit(job_cpu_count, parse_environment_number("SLURM_CPUS_ON_NODE") ?: -1);
  char directory[48];
  mask_query siblings = {mask, 0};
  snprintf(directory, sizeof directory, "/proc/%d/task/%d", launcher, launcher);
  scan_records(directory, "children", ' ', count_if_same_mask, &siblings);
  return apply_limit(cpu_count / apply_limit(rank_count, siblings.process_count ?: 1), job_cpu_count / rank_count);
}

static long compute_default_thread_count(void) {
  cpu_mask mask = {0};
  long cpu_count = get_affinity(0, &mask) ? count_cpus(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  cpu_count = count_cpus(&openmp_mask) ?: cpu_count;
  const long rank_count = sdfg_count_local_ranks();
  if (rank_count > 1) cpu_count = divide_among_ranks(find_rank_count_variable(), rank_count, &mask, cpu_count);
  return apply_limit(cpu_count, find_cgroup_minimum("cpu", read_cpu_quota) / rank_count);
}

static void initialize_thread_count(void) {
  const int saved_errno = errno;
  read_openmp_places();
  long count = parse_environment_number("OMP_NUM_THREADS");
  if (count <= 0) count = compute_default_thread_count();
  __atomic_store_n(&default_thread_count, count < 1 ? 1 : apply_limit(count, SDFG_MAX_THREADS), __ATOMIC_RELEASE);
  errno = saved_errno;
}

long sdfg_threads(void) {
  if (!__atomic_load_n(&default_thread_count, __ATOMIC_ACQUIRE)) initialize_thread_count();
  return omp_in_parallel && omp_in_parallel() ? 1 : default_thread_count;
}

void sdfg_unbind_worker(pthread_t thread) {
  if (count_cpus(&openmp_mask)) pthread_setaffinity_np(thread, sizeof openmp_mask, openmp_mask.sets);
}
