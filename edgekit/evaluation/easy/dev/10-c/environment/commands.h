#ifndef COMMANDS_H
#define COMMANDS_H

int command_index(const char *name);
const char *command_name(int index);

#endif
