struct rectangle {
    int width, height;
};

int square_area(int side) {
    struct rectangle square = {side, side};
    return square.width * square.height;
}
