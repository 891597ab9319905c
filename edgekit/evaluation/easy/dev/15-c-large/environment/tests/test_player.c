#include "check.h"
#include "player.h"

int main(void)
{
    CHECK_NUMBER(can_move(3, 2, 'd', 5, 5), 1);
    CHECK_NUMBER(can_move(0, 2, 'a', 5, 5), 0);
    CHECK_NUMBER(can_move(4, 2, 'd', 5, 5), 0);
    return report();
}
