CFLAGS ?= -O2
LDLIBS += -lm
OBJS = image_filter.o

image_filter: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f image_filter $(OBJS)

.PHONY: clean
