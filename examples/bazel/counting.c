static struct counter {
    int total, calls;
} counter;

int count_up(int by) {
    counter.calls++;
    return counter.total += by;
}
