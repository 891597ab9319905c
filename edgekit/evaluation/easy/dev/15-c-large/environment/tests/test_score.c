#include "check.h"
#include "score.h"

int main(void)
{
    CHECK_NUMBER(level_score(3, 5), 40);
    return report();
}
