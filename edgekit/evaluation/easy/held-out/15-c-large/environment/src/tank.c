#include "tank.h"

#include "units.h"

int doses_left(int litres, int dose_millilitres)
{
    if (dose_millilitres <= 0)
        return 0;
    return to_millilitres(litres) / dose_millilitres;
}
