#include "pair.h"

void swap_ints(int *a, int *b)
{
    int saved = *a;
    *a = *b;
    *b = *a;
}

/* Put the smaller value in *low and the larger in *high. */
void order_pair(int *low, int *high)
{
    if (*low > *high)
        swap_ints(low, high);
}
