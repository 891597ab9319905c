#ifndef STATS_H
#define STATS_H

double hit_rate(int hits, int misses);

#endif
