typedef struct rectangle {
    int width, height;
} rectangle;

int area(const rectangle *shape);
int count_up(int by);

#ifdef BUILDING_PLUGIN
__declspec(dllexport)
#else
__declspec(dllimport)
#endif
int plugin_area(int side);
