CFLAGS ?= -O2
LDLIBS += -lm
OBJS = nbody.o

nbody: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f nbody $(OBJS)

.PHONY: clean
