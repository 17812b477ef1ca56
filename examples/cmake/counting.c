#include "example.h"

static int total;

int count_up(int by) {
    return total += by;
}
