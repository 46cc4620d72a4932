// Records the kernels and copies of any CUDA program. CUDA loads it through CUDA_INJECTION64_PATH.
//
// GPUEXP_CUPTI holds "DELAY_US DURATION_US FOLDER". Each process writes HOST_PID.cupti, a trace in
// the format of torch's profiler that lacks its closing brackets, and HOST_PID.state.
#include <cupti_activity.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (4 << 20)
#define MAX_EVENTS 5000000  // about 1 GB
#define FLUSH_US 200000
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

extern char *__cxa_demangle(const char *, char *, size_t *, int *);

static const CUpti_ActivityKind KINDS[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_RUNTIME};
// By CUpti_ActivityMemcpyKind.
static const char *DIRECTIONS[] = {"",     "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                   "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char folder[PATH_MAX], name[HOST_NAME_MAX + 16];
static const char *note = "";
static int is_recording, is_exiting;
static pid_t pid;
static long delay_us, duration_us, events;
static uint64_t origin_ns;
static FILE *trace;

static void enter(const char *state) {
  char path[2 * PATH_MAX], partial[2 * PATH_MAX];
  snprintf(path, sizeof path, "%s/%s.state", folder, name);
  snprintf(partial, sizeof partial, "%s/.%s", folder, name);
  FILE *out = fopen(partial, "w");
  if (!out) return;
  fprintf(out,
          "{\"state\":\"%s\",\"note\":\"%s\",\"pid\":%d,\"rank\":null,\"used_gpu\":true,"
          "\"exiting\":%s,\"trace\":\"%s.json\"}",
          state, note, pid, is_exiting ? "true" : "false", name);
  fclose(out);
  rename(partial, path);
}

// On the GPU, `place` is the device and `lane` the stream. On the host, they are pid and thread.
static void add(const char *category, const char *label, uint64_t start_ns, uint64_t end_ns,
                uint32_t place, uint32_t lane, uint32_t launch, uint64_t bytes) {
  if (!start_ns || end_ns < start_ns) {
    if (is_exiting) note = "it exited while some of its work was still running";
  } else if (++events > MAX_EVENTS) {
    note = "it reached the limit of 5 million events";
  } else {
    fprintf(trace, "{\"ph\":\"X\",\"cat\":\"%s\",\"name\":\"", category);
    for (; *label; label++) putc_unlocked(*label == '"' || *label == '\\' ? '\'' : *label, trace);
    // Whole numbers, since the program's locale may have a decimal comma.
    fprintf(trace,
            "\",\"pid\":%u,\"tid\":%u,\"ts\":%lde-3,\"dur\":%lue-3,"
            "\"args\":{\"stream\":%u,\"correlation\":%u,\"bytes\":%lu}},\n",
            place, lane, (long)(start_ns - origin_ns), end_ns - start_ns, lane, launch, bytes);
  }
}

#define ADD_ON_GPU(category, label, r, bytes) \
  add(category, label, r->start, r->end, r->deviceId, r->streamId, r->correlationId, bytes)

// Later versions of these records only add fields at their ends.
static void add_record(CUpti_Activity *record) {
  if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    CUpti_ActivityKernel9 *kernel = (void *)record;
    const char *given = kernel->name ? kernel->name : "";
    char *plain = strncmp(given, "_Z", 2) ? NULL : __cxa_demangle(given, NULL, NULL, NULL);
    ADD_ON_GPU("kernel", plain ? plain : given, kernel, 0);
    free(plain);
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    CUpti_ActivityMemcpy5 *copy = (void *)record;
    char label[16] = "Memcpy ";
    if (copy->copyKind < COUNT(DIRECTIONS)) strcat(label, DIRECTIONS[copy->copyKind]);
    ADD_ON_GPU("gpu_memcpy", label, copy, copy->bytes);
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    CUpti_ActivityMemcpyPtoP4 *copy = (void *)record;
    ADD_ON_GPU("gpu_memcpy", "Memcpy PtoP", copy, copy->bytes);
  } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    CUpti_ActivityMemset4 *fill = (void *)record;
    ADD_ON_GPU("gpu_memset", "Memset", fill, fill->bytes);
  } else if (record->kind == CUPTI_ACTIVITY_KIND_RUNTIME) {
    CUpti_ActivityAPI *call = (void *)record;
    const char *function = "";
    char label[64];
    cuptiGetCallbackName(CUPTI_CB_DOMAIN_RUNTIME_API, call->cbid, &function);
    // The name ends in a version, as in cudaMemcpy_v3020.
    if (!strncmp(function, "cudaMemcpy", 10) && sscanf(function, "%63[^_]", label) == 1)
      add("cuda_runtime", label, call->start, call->end, pid, call->threadId, call->correlationId, 0);
  }
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t used) {
  CUpti_Activity *record = NULL;
  size_t dropped = 0;
  flockfile(trace);
  while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) add_record(record);
  fflush(trace);
  funlockfile(trace);
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  if (dropped) note = "CUPTI dropped some of its events";
  free(buffer);
}

static void start(void) {
  pthread_mutex_lock(&lock);
  is_recording = !is_exiting && !cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
  for (size_t i = 0; i < COUNT(KINDS); i++)
    is_recording = is_recording && cuptiActivityEnable(KINDS[i]) == CUPTI_SUCCESS;
  if (!is_recording && !is_exiting) note = "CUPTI did not start, as when another profiler runs";
  enter(is_recording ? "recording" : is_exiting ? "waiting" : "failed");
  pthread_mutex_unlock(&lock);
}

static void flush(int is_last) {
  pthread_mutex_lock(&lock);
  if (is_recording && is_last) {
    enter("saving");
    for (size_t i = 0; i < COUNT(KINDS) && !is_exiting; i++) cuptiActivityDisable(KINDS[i]);
    if (!is_exiting) usleep(FLUSH_US);  // for the work that is queued
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    is_recording = 0;
    enter("saved");
  } else if (is_recording) {
    cuptiActivityFlushAll(0);
  }
  pthread_mutex_unlock(&lock);
}

static void flush_at_exit(void) {
  if (getpid() != pid) return;  // a forked child has no CUDA
  is_exiting = 1;
  flush(1);
}

static long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// It flushes often, so that a program that is killed loses little.
static void *run_window(void *unused) {
  if (delay_us) {
    nanosleep(&(struct timespec){delay_us / 1000000, delay_us % 1000000 * 1000}, NULL);
    start();
  }
  long end_us = now_us() + duration_us, left_us;
  while ((left_us = end_us - now_us()) > 0 && events <= MAX_EVENTS) {
    usleep(left_us < FLUSH_US ? left_us : FLUSH_US);
    flush(0);
  }
  flush(1);
  return NULL;
}

int InitializeInjection(void) {
  const char *settings = getenv("GPUEXP_CUPTI");
  char host[HOST_NAME_MAX + 1] = "", path[2 * PATH_MAX];
  if (trace || !settings) return 1;
  if (sscanf(settings, "%ld %ld %4095[^\n]", &delay_us, &duration_us, folder) != 3) return 1;
  gethostname(host, HOST_NAME_MAX);
  snprintf(name, sizeof name, "%s_%d", host, pid = getpid());
  snprintf(path, sizeof path, "%s/%s.cupti", folder, name);
  if (!(trace = fopen(path, "we"))) return 1;
  enter("waiting");
  cuptiGetTimestamp(&origin_ns);  // a Unix time
  fprintf(trace, "{\"gpuexpCupti\":true,\"baseTimeNanoseconds\":%lu,\"traceEvents\":[\n", origin_ns);
  fflush(trace);
  if (!delay_us) start();
  atexit(flush_at_exit);
  // The program's signals must not go to this thread.
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_create(&thread, NULL, run_window, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return 1;
}
