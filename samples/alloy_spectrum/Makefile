CFLAGS ?= -O2
LDLIBS += -lm
OBJS = alloy_spectrum.o

alloy_spectrum: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f alloy_spectrum $(OBJS)

.PHONY: clean
