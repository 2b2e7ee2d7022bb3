CFLAGS ?= -O2
LDLIBS += -lm
OBJS = heat.o

heat: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f heat $(OBJS)

.PHONY: clean
