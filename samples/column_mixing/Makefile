CFLAGS ?= -O2
LDLIBS += -lm
OBJS = column_mixing.o

column_mixing: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f column_mixing $(OBJS)

.PHONY: clean
