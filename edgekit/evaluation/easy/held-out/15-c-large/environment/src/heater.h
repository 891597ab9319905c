#ifndef HEATER_H
#define HEATER_H

int heater_on(int was_on, int degrees, int target);

#endif
