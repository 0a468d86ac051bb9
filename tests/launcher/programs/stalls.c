/* An MPI program that hangs, or that is slow and healthy:  stalls KIND [SECONDS]
 *
 * Rank 1 is the odd one. A comment `at KIND` marks the line at which it then stands. */
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) !strcmp(kind, name)

static double seconds;
static volatile int flag;
static volatile double sum;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *compute(void *unused) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
        for (int i = 1; i < 1000000; i++) sum += 1.0 / i;
    return unused;
}

static void *receive(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE); /* at thread */
    return unused;
}

static void raise_flag(int signal) { flag = 1; }

static void hang(const char *kind) {
    int word = 0, ends[2];
    MPI_Request request;
    pthread_t thread;
    if (IS("receive")) MPI_Recv(&word, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE); /* at receive */
    if (IS("send")) MPI_Ssend(&word, 1, MPI_INT, 0, 7, WORLD);                      /* at send */
    if (IS("finalize")) exit(MPI_Finalize());                                       /* at finalize */
    if (IS("lock")) pthread_mutex_lock(&mutex), pthread_mutex_lock(&mutex);         /* at lock */
    if (IS("pipe")) flag = pipe(ends) + read(ends[0], &word, 1);                    /* at pipe */
    if (IS("suspended")) raise(SIGSTOP);                                            /* at suspended */
    if (IS("thread")) pthread_create(&thread, NULL, receive, NULL), pthread_join(thread, NULL);
    if (IS("poll")) MPI_Irecv(&word, 1, MPI_INT, 0, 7, WORLD, &request);
    if (IS("poll")) while (!word) MPI_Test(&request, &word, MPI_STATUS_IGNORE);     /* at poll */
    if (IS("file")) while (access("never", F_OK)) usleep(100000);                   /* at file */
    if (IS("spin")) while (!flag) {}                                                /* at spin */
}

/* Nothing in its registers or on its stack ever changes, and it is all but always in one call. */
static void reduce_until_the_alarm(void) {
    enum { COUNT = 1 << 20 };
    static double values[COUNT];
    signal(SIGALRM, raise_flag);
    alarm(seconds);
    while (values[0] == 0) {
        values[0] = flag;
        MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_DOUBLE, MPI_MAX, WORLD);
    }
}

static void poll_in_steps(void) {
    double end = MPI_Wtime() + seconds;
    for (int step = 0, over = 0; !over; step++) {
        int done = 0, late = MPI_Wtime() > end;
        MPI_Request request;
        MPI_Iallreduce(&late, &over, 1, MPI_INT, MPI_MAX, WORLD, &request);
        while (MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done) usleep(20000);
        sum = step;
    }
}

static void work_alone(const char *kind) {
    pthread_t thread;
    char line[64];
    struct epoll_event event;
    snprintf(line, sizeof line, "timeout %g sh -c 'while :; do i=$((i + 1)); done'", seconds);
    if (IS("alone")) compute(NULL);
    /* Only its registers change, and a look sometimes finds it in the call. */
    if (IS("clock"))
        for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;)
            for (int i = 1; i < 1000; i++) sum += 1.0 / i;
    if (IS("worker")) pthread_create(&thread, NULL, compute, NULL), pthread_join(thread, NULL);
    if (IS("child")) flag = system(line);
    for (int i = 0; IS("naps") && i < 4 * seconds; i++) usleep(250000);
    /* A stop would make this fail with EINTR. */
    for (int i = 0, set = epoll_create1(0); IS("events") && i < 4 * seconds; i++)
        if (epoll_wait(set, &event, 1, 250) != 0) MPI_Abort(WORLD, 9);
    /* And here one may come just as the call begins. */
    struct timespec moment = {0, 1000};
    sigset_t none;
    sigemptyset(&none);
    for (double end = MPI_Wtime() + seconds; IS("moments") && MPI_Wtime() < end;)
        if (sigtimedwait(&none, NULL, &moment) < 0 && errno != EAGAIN) MPI_Abort(WORLD, 9);
}

int main(int argc, char **argv) {
    int rank, level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    const char *kind = argv[1];
    seconds = argc > 2 ? atof(argv[2]) : 0;
    MPI_Barrier(WORLD);
    printf("rank %d has started\n", rank);
    fflush(stdout);

    if (rank == (IS("alone") ? 0 : 1)) hang(kind), work_alone(kind);
    if (IS("one-call")) reduce_until_the_alarm();
    if (IS("steps")) poll_in_steps();
    for (int step = 0; (IS("uneven") || IS("even")) && step < 2 * seconds; step++) {
        usleep(rank == 1 && IS("uneven") ? 600000 : 500000);
        MPI_Barrier(WORLD);
    }
    MPI_Allreduce(MPI_IN_PLACE, &level, 1, MPI_INT, MPI_MAX, WORLD); /* at others */
    return MPI_Finalize();
}
