CFLAGS ?= -O2
STRICT = -std=c99 -Wall -Wextra -pedantic
SOURCES = run.c {{ p }}.c{{ " %s_vision.c" % p if reading }}
{% if then %}
SOURCES += {{ p }}_pipeline.c then/{{ p }}_then.c then/{{ p }}_then_vision.c
{% endif %}

run: $(SOURCES) $(wildcard *.h{{ " then/*.h" if then }})
	$(CC) $(STRICT) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) -ldl -lm

clean:
	rm -f run

.PHONY: clean
