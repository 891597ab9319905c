CFLAGS = -std=c99 -Wall

.PHONY: test clean

test:
	cc $(CFLAGS) -o test_commands test_commands.c commands.c
	./test_commands

clean:
	rm -f test_commands
