CFLAGS ?= -O2
LDLIBS += -lm
OBJS = vector.o main.o

phase_front: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

$(OBJS): vector.h

clean:
	rm -f phase_front $(OBJS)

.PHONY: clean
