#include "check.h"
#include "packet.h"

int main(void)
{
    CHECK_NUMBER(checksum("AB"), 3);
    return report();
}
