CFLAGS ?= -O2
LDLIBS += -lm
OBJS = spline.o main.o

yield_curves: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

$(OBJS): spline.h

clean:
	rm -f yield_curves $(OBJS)

.PHONY: clean
