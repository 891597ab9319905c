#include "packet.h"

int checksum(const char *text)
{
    int sum = 0;
    for (; *text; text++)
        sum ^= (unsigned char)*text;
    return sum;
}
