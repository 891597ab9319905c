#include "soil.h"

const char *soil_state(int percent)
{
    if (percent < 30)
        return "dry";
    return percent > 70 ? "wet" : "moist";
}
