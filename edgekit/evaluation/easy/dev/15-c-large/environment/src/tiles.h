#ifndef TILES_H
#define TILES_H

const char *tile_name(char tile);

#endif
