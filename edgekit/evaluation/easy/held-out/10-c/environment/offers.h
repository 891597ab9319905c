#ifndef OFFERS_H
#define OFFERS_H

int cheapest(const int *prices, int count);

#endif
