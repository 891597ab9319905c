#include "offers.h"

int cheapest(const int *prices, int count)
{
    if (count == 0)
        return -1;
    int best = 0;
    for (int i = 0; i < count; i++) {
        if (prices[i] < best)
            best = prices[i];
    }
    return best;
}
