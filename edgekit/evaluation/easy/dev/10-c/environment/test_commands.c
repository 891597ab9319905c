#include "check.h"
#include "commands.h"

int main(void)
{
    CHECK_TEXT(command_name(1), "open");
    CHECK_NUMBER(command_index("save"), 2);
    CHECK_NUMBER(command_index("dance"), -1);
    return report();
}
