#ifndef PAIR_H
#define PAIR_H

void swap_ints(int *a, int *b);
void order_pair(int *low, int *high);

#endif
