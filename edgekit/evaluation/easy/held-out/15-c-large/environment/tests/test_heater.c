#include "check.h"
#include "heater.h"

int main(void)
{
    CHECK_NUMBER(heater_on(0, 15, 18), 1);
    CHECK_NUMBER(heater_on(1, 19, 18), 0);
    return report();
}
