#include "check.h"
#include "offers.h"

int main(void)
{
    CHECK_NUMBER(cheapest(NULL, 0), -1);
    {
        int prices[] = {30, 12, 25};
        CHECK_NUMBER(cheapest(prices, 3), 12);
    }
    {
        int prices[] = {2000000000};
        CHECK_NUMBER(cheapest(prices, 1), 2000000000);
    }
    {
        int prices[] = {9, 8, 7};
        CHECK_NUMBER(cheapest(prices, 3), 7);
    }
    {
        int prices[] = {4, 0, 7};
        CHECK_NUMBER(cheapest(prices, 3), 0);
    }
    return report();
}
