#include "watering.h"

#include <stdio.h>

#include "units.h"

/* How many seconds the valve stays open for a setting such as "15m", or -1. */
int valve_seconds(const char *setting)
{
    int amount;
    char unit;
    if (sscanf(setting, "%d%c", &amount, &unit) != 2)
        return -1;
    return to_seconds(amount, unit);
}
