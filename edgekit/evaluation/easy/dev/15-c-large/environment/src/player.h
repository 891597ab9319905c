#ifndef PLAYER_H
#define PLAYER_H

int can_move(int x, int y, char key, int width, int height);

#endif
