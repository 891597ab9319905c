#ifndef SCORE_H
#define SCORE_H

int level_score(int coins, int seconds_left);

#endif
