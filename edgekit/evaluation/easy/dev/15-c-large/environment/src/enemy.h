#ifndef ENEMY_H
#define ENEMY_H

int notices_player(int dx, int dy, int range);

#endif
