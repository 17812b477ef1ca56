#include "example.h"

int area(const rectangle *shape) {
    return shape->width * shape->height;
}
