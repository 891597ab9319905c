#ifndef WATERING_H
#define WATERING_H

int valve_seconds(const char *setting);

#endif
