#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <string.h>

#define CHECK_NUMBER(call, expected) check_number(__FILE__, __LINE__, #call, (call), (expected))
#define CHECK_TEXT(call, expected) check_text(__FILE__, __LINE__, #call, (call), (expected))

static int checks, failures;

static inline void check_number(const char *file, int line, const char *call, double actual, double expected)
{
    checks++;
    if (actual != expected) {
        failures++;
        printf("%s:%d: FAIL: %s: expected %.10g, got %.10g\n", file, line, call, expected, actual);
    }
}

static inline void check_text(const char *file, int line, const char *call, const char *actual, const char *expected)
{
    checks++;
    if (strcmp(actual, expected) != 0) {
        failures++;
        printf("%s:%d: FAIL: %s: expected \"%s\", got \"%s\"\n", file, line, call, expected, actual);
    }
}

static inline int report(void)
{
    printf("%d of %d checks passed\n", checks - failures, checks);
    return failures != 0;
}

#endif
