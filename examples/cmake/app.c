#include "example.h"

/* Exits with status 42. */
int main(void) {
    count_up(6);
    return count_up(plugin_area(6));
}
