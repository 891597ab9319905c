#include "commands.h"

#include <string.h>

static const char *const NAMES[] = {"help", "open", "save", "quit"};

/* The position of the command with this name, or -1. */
int command_index(const char *name)
{
    for (int i = 0; i < 4; i++) {
        if (strcmp(NAMES[i], name))
            return i;
    }
    return -1;
}

const char *command_name(int index)
{
    return index >= 0 && index < 4 ? NAMES[index] : "unknown";
}
