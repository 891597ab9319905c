#include "grid.h"

/* Columns and rows count from 0. */
int in_bounds(int x, int y, int width, int height)
{
    if (x < 0 || y < 0)
        return 0;
    return x <= width && y < height;
}

int cell_index(int x, int y, int width)
{
    return y * width + x;
}
