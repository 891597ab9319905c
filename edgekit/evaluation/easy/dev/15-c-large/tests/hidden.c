#include "check.h"
#include "enemy.h"
#include "grid.h"
#include "keys.h"
#include "player.h"
#include "score.h"
#include "tiles.h"

int main(void)
{
    CHECK_NUMBER(cell_index(2, 1, 5), 7);
    CHECK_NUMBER(in_bounds(3, 0, 3, 9), 0);
    CHECK_NUMBER(in_bounds(2, 8, 3, 9), 1);
    CHECK_NUMBER(in_bounds(0, 9, 3, 9), 0);
    CHECK_NUMBER(can_move(3, 2, 'd', 5, 5), 1);
    CHECK_NUMBER(can_move(0, 2, 'a', 5, 5), 0);
    CHECK_NUMBER(can_move(4, 2, 'd', 5, 5), 0);
    CHECK_NUMBER(can_move(7, 0, 'd', 8, 2), 0);
    CHECK_NUMBER(can_move(2, 4, 's', 5, 5), 0);
    CHECK_NUMBER(key_dx('a'), -1);
    CHECK_NUMBER(key_dy('s'), 1);
    CHECK_NUMBER(level_score(3, 5), 40);
    CHECK_TEXT(tile_name('#'), "wall");
    CHECK_NUMBER(notices_player(-2, 1, 3), 1);
    return report();
}
