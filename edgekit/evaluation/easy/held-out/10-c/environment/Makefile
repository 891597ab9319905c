CFLAGS = -std=c99 -Wall

.PHONY: test clean

test:
	cc $(CFLAGS) -o test_offers test_offers.c offers.c
	./test_offers

clean:
	rm -f test_offers
