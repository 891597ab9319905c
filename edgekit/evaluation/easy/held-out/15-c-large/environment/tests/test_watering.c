#include "check.h"
#include "watering.h"

int main(void)
{
    CHECK_NUMBER(valve_seconds("15m"), 900);
    CHECK_NUMBER(valve_seconds("soon"), -1);
    CHECK_NUMBER(valve_seconds("2h"), 7200);
    return report();
}
