// Stands in for an NVML whose energy counter takes 50 ms of a core to read, and rises by 1 J at each
// reading. The process whose id is in the file `pid` leaks 100 MB of its GPU a second.
#include <stdio.h>
#include <time.h>

enum { TOO_SMALL = 7 };
typedef unsigned long long Bytes;

struct memory {
    unsigned version;
    Bytes total, reserved, free, used;
};
struct process {
    unsigned pid;
    Bytes used;
    unsigned instances[2];
};

static double start;

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static Bytes leaked(void) { return 1e8 * (seconds_on(CLOCK_MONOTONIC) - start); }

int nvmlInit_v2(void) { return start = seconds_on(CLOCK_MONOTONIC), 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *card) { return *card = 1, 0; }

int nvmlDeviceGetTotalEnergyConsumption(long card, Bytes *millijoules) {
    static Bytes counter;
    double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.05;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end) continue;
    return *millijoules = counter += 1000, 0;
}

int nvmlDeviceGetUtilizationRates(long card, unsigned *percent) { return percent[0] = percent[1] = 50, 0; }

int nvmlDeviceGetMemoryInfo_v2(long card, struct memory *memory) {
    memory->total = 80e9, memory->used = leaked();
    return memory->free = memory->total - memory->used, 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *count, struct process *process) {
    if (*count == 0) return *count = 1, TOO_SMALL;
    FILE *file = fopen("pid", "r");
    *count = file && fscanf(file, "%u", &process->pid) == 1;
    if (file) fclose(file);
    return process->used = leaked(), 0;
}
