CFLAGS ?= -O2
LDLIBS += -lm
OBJS = shallow_water.o

shallow_water: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f shallow_water $(OBJS)

.PHONY: clean
