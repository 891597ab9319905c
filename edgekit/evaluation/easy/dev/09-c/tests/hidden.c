#include "check.h"
#include "pair.h"

int main(void)
{
    {
        int a = 1, b = 2;
        swap_ints(&a, &b);
        CHECK_NUMBER(a, 2);
    }
    {
        int a = 1, b = 2;
        swap_ints(&a, &b);
        CHECK_NUMBER(b, 1);
    }
    {
        int low = 3, high = 8;
        order_pair(&low, &high);
        CHECK_NUMBER(high, 8);
    }
    {
        int a = -7, b = 0;
        swap_ints(&a, &b);
        CHECK_NUMBER(b, -7);
    }
    {
        int low = 9, high = 4;
        order_pair(&low, &high);
        CHECK_NUMBER(high, 9);
    }
    {
        int low = 9, high = 4;
        order_pair(&low, &high);
        CHECK_NUMBER(low, 4);
    }
    return report();
}
