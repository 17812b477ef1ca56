int square_area(int side);
int count_up(int by);

/* Exits with status 42. */
int main(void) {
    count_up(6);
    return count_up(square_area(6));
}
