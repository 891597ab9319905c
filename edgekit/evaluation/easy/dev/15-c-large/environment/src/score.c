#include "score.h"

int level_score(int coins, int seconds_left)
{
    int bonus = seconds_left > 0 ? seconds_left * 2 : 0;
    return coins * 10 + bonus;
}
