CFLAGS = -std=c99 -Wall -Isrc
SOURCES = $(wildcard src/*.c)
TESTS = $(patsubst tests/%.c,%,$(wildcard tests/test_*.c))

.PHONY: test clean

test:
	@mkdir -p build
	@cd build && cc $(CFLAGS) -c $(addprefix ../,$(SOURCES))
	@status=0; for name in $(TESTS); do \
		cc $(CFLAGS) -o build/$$name tests/$$name.c build/*.o && build/$$name || status=1; \
	done; exit $$status

clean:
	rm -rf build
