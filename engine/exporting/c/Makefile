CFLAGS ?= -O2
STRICT = -std=c99 -Wall -Wextra -pedantic
SOURCES = run.c {{ p }}.c{{ " %s_vision.c" % p if reading }}
{% if then %}
SOURCES += {{ p }}_pipeline.c then/{{ p }}_then.c then/{{ p }}_then_vision.c
{% endif %}

ifeq ($(OS)$(origin CC),Windows_NTdefault)
CC = gcc
endif
ifneq ($(findstring mingw,$(shell $(CC) -dumpmachine)),)
PROGRAM = run.exe
else
PROGRAM = run
LIBRARIES = -ldl -lm
endif

$(PROGRAM): $(SOURCES) $(wildcard *.h{{ " then/*.h" if then }})
	$(CC) $(STRICT) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) $(LIBRARIES)

clean:
	rm -f $(PROGRAM)

.PHONY: clean
