#include "heater.h"

int heater_on(int was_on, int degrees, int target)
{
    return was_on ? degrees < target + 1 : degrees < target - 1;
}
