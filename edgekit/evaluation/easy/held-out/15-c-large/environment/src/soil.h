#ifndef SOIL_H
#define SOIL_H

const char *soil_state(int percent);

#endif
