#include "enemy.h"

#include <stdlib.h>

int notices_player(int dx, int dy, int range)
{
    return abs(dx) + abs(dy) <= range;
}
