#include "check.h"
#include "keys.h"

int main(void)
{
    CHECK_NUMBER(key_dx('a'), -1);
    CHECK_NUMBER(key_dy('s'), 1);
    return report();
}
