#include "check.h"
#include "heater.h"
#include "packet.h"
#include "soil.h"
#include "tank.h"
#include "units.h"
#include "watering.h"

int main(void)
{
    CHECK_NUMBER(to_millilitres(3), 3000);
    CHECK_NUMBER(to_seconds(1, 'h'), 3600);
    CHECK_NUMBER(to_seconds(3, 'm'), 180);
    CHECK_NUMBER(to_seconds(9, 's'), 9);
    CHECK_NUMBER(valve_seconds("15m"), 900);
    CHECK_NUMBER(valve_seconds("soon"), -1);
    CHECK_NUMBER(valve_seconds("2h"), 7200);
    CHECK_NUMBER(valve_seconds("5h"), 18000);
    CHECK_NUMBER(heater_on(0, 15, 18), 1);
    CHECK_NUMBER(heater_on(1, 19, 18), 0);
    CHECK_NUMBER(doses_left(2, 300), 6);
    CHECK_TEXT(soil_state(50), "moist");
    CHECK_NUMBER(checksum("AB"), 3);
    return report();
}
