#ifndef KEYS_H
#define KEYS_H

int key_dx(char key);
int key_dy(char key);

#endif
