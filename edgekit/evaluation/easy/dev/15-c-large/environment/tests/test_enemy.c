#include "check.h"
#include "enemy.h"

int main(void)
{
    CHECK_NUMBER(notices_player(-2, 1, 3), 1);
    return report();
}
