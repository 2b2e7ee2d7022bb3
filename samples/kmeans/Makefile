CFLAGS ?= -O2
LDLIBS += -lm
OBJS = kmeans.o

kmeans: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f kmeans $(OBJS)

.PHONY: clean
