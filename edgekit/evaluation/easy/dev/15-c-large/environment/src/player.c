#include "player.h"

#include "grid.h"
#include "keys.h"

int can_move(int x, int y, char key, int width, int height)
{
    return in_bounds(x + key_dx(key), y + key_dy(key), width, height);
}
