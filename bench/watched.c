/* What watching costs a program that never waits. Run it by itself too, on an idle machine:
 *
 *   cc -O2 bench/watched.c -o watched && rankwise bind --watch watch -- ./watched [SECONDS]
 *
 * Built with `nvcc -x cu`, it keeps a kernel spinning meanwhile, and tells what that lost too.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP 5.0
/* A longer step of the clock is time in which the spinner did not run. */
#define GAP 10e-6

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Spins, and returns the time for which it did not run. */
static double spin(double seconds) {
    double last = seconds_on(CLOCK_MONOTONIC), end = last + seconds, lost = 0;
    for (double now; (now = seconds_on(CLOCK_MONOTONIC)) < end; last = now)
        if (now - last > GAP) lost += now - last;
    return lost;
}

#ifdef __CUDACC__
__device__ double lost_on_gpu;

__device__ long long nanoseconds() {
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

__global__ void spin_on_gpu(double seconds) {
    long long start = nanoseconds();
    for (double last = 0, now; (now = 1e-9 * (nanoseconds() - start)) < WARM_UP + seconds; last = now)
        if (last > WARM_UP && now - last > GAP) lost_on_gpu += now - last;
}
#endif

int main(int argc, char **argv) {
    double seconds = argc > 1 ? atof(argv[1]) : 60, percent = 100 / seconds;
    clockid_t parent;
    if (!(seconds > 0) || clock_getcpuclockid(getppid(), &parent))
        return fputs("usage: watched [SECONDS]\n", stderr), 2;
#ifdef __CUDACC__
    spin_on_gpu<<<1, 1>>>(seconds);
    if (cudaError_t error = cudaGetLastError()) return fprintf(stderr, "%s\n", cudaGetErrorString(error)), 1;
#endif
    spin(WARM_UP);
    double before = seconds_on(parent), lost = spin(seconds), used = seconds_on(parent) - before;
    printf("it stood still for %.2f%% of %g s; its parent used %.2f%% of a core\n", lost * percent, seconds,
           used * percent);
#ifdef __CUDACC__
    if (cudaError_t error = cudaMemcpyFromSymbol(&lost, lost_on_gpu, sizeof lost))
        return fprintf(stderr, "%s\n", cudaGetErrorString(error)), 1;
    printf("its kernel stood still for %.2f%%\n", lost * percent);
#endif
}
