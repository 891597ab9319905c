#include "check.h"
#include "offers.h"

int main(void)
{
    CHECK_NUMBER(cheapest(NULL, 0), -1);
    {
        int prices[] = {30, 12, 25};
        CHECK_NUMBER(cheapest(prices, 3), 12);
    }
    return report();
}
