#include "check.h"
#include "tiles.h"

int main(void)
{
    CHECK_TEXT(tile_name('#'), "wall");
    return report();
}
