/* Notes, at a steady rate, the time and whether the main thread holds the GIL. See probe.py.
   Python's own signal handlers cannot: they run only once it holds the GIL again. */
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

int PyGILState_Check(void);

enum { MOST_SAMPLES = 1 << 20 };
struct { int64_t ns, held; } samples[MOST_SAMPLES];
int sample_count;

static void take_sample(int signal_number) {
    struct timespec now;
    (void)signal_number;
    if (sample_count == MOST_SAMPLES) return;
    clock_gettime(CLOCK_MONOTONIC, &now);
    samples[sample_count].ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    samples[sample_count++].held = PyGILState_Check();
}

/* 0 stops it. */
void sample_every(int microseconds) {
    struct sigaction action = {.sa_handler = take_sample, .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &timer, 0);
}
