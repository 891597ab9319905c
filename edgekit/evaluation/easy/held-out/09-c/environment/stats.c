#include "stats.h"

/* The share of lookups that were hits, from 0 to 1. */
double hit_rate(int hits, int misses)
{
    int lookups = hits + misses;
    if (lookups == 0)
        return 0.0;
    return hits / lookups;
}
