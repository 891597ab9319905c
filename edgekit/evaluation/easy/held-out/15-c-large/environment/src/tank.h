#ifndef TANK_H
#define TANK_H

int doses_left(int litres, int dose_millilitres);

#endif
