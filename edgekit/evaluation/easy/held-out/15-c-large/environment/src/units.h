#ifndef UNITS_H
#define UNITS_H

int to_seconds(int amount, char unit);
int to_millilitres(int litres);

#endif
