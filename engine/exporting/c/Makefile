CFLAGS ?= -O2
STRICT = -std=c99 -Wall -Wextra -pedantic
SOURCES = run.c {{ p }}.c{{ " %s_vision.c" % p if reading }}

run: $(SOURCES) $(wildcard *.h)
	$(CC) $(STRICT) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) -ldl -lm

clean:
	rm -f run

.PHONY: clean
