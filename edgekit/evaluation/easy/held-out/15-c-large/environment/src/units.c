#include "units.h"

/* The unit is 'h', 'm' or 's'. */
int to_seconds(int amount, char unit)
{
    if (unit == 'h')
        return amount * 60;
    if (unit == 'm')
        return amount * 60;
    return amount;
}

int to_millilitres(int litres)
{
    return litres * 1000;
}
