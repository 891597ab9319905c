#include "keys.h"

int key_dx(char key)
{
    return (key == 'd') - (key == 'a');
}

int key_dy(char key)
{
    return (key == 's') - (key == 'w');
}
