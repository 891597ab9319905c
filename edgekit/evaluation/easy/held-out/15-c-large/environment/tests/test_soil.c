#include "check.h"
#include "soil.h"

int main(void)
{
    CHECK_TEXT(soil_state(50), "moist");
    return report();
}
