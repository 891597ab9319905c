#include "check.h"
#include "tank.h"

int main(void)
{
    CHECK_NUMBER(doses_left(2, 300), 6);
    return report();
}
