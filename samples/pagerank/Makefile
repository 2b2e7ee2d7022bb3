CFLAGS ?= -O2
LDLIBS += -lm
OBJS = main.o graph.o rank.o

pagerank: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

$(OBJS): pagerank.h

clean:
	rm -f pagerank $(OBJS)

.PHONY: clean
