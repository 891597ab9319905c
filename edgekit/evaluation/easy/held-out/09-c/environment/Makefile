CFLAGS = -std=c99 -Wall

.PHONY: test clean

test:
	cc $(CFLAGS) -o test_stats test_stats.c stats.c
	./test_stats

clean:
	rm -f test_stats
