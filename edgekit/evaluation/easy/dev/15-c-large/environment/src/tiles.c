#include "tiles.h"

const char *tile_name(char tile)
{
    if (tile == '#')
        return "wall";
    return tile == '$' ? "coin" : "floor";
}
