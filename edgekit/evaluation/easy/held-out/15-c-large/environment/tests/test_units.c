#include "check.h"
#include "units.h"

int main(void)
{
    CHECK_NUMBER(to_millilitres(3), 3000);
    return report();
}
