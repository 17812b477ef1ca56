#define BUILDING_PLUGIN
#include "example.h"

int plugin_area(int side) {
    rectangle square = {side, side};
    return area(&square);
}
