CFLAGS = -std=c99 -Wall

.PHONY: test clean

test:
	cc $(CFLAGS) -o test_pair test_pair.c pair.c
	./test_pair

clean:
	rm -f test_pair
