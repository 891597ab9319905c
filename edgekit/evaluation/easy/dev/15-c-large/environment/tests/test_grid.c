#include "check.h"
#include "grid.h"

int main(void)
{
    CHECK_NUMBER(cell_index(2, 1, 5), 7);
    return report();
}
