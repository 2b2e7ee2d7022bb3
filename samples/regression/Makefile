CFLAGS ?= -O2
LDLIBS += -lm
OBJS = regression.o

regression: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f regression $(OBJS)

.PHONY: clean
