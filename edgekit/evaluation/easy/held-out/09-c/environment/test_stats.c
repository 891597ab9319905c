#include "check.h"
#include "stats.h"

int main(void)
{
    CHECK_NUMBER(hit_rate(0, 0), 0);
    CHECK_NUMBER(hit_rate(4, 0), 1);
    CHECK_NUMBER(hit_rate(3, 1), 0.75);
    return report();
}
