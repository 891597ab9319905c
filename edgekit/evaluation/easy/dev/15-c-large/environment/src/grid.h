#ifndef GRID_H
#define GRID_H

int in_bounds(int x, int y, int width, int height);
int cell_index(int x, int y, int width);

#endif
