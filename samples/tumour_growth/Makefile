# Only sdfg-cc can compile the kernels. Any compiler can link them.
PYC ?= sdfg-cc
CFLAGS ?= -O2
OBJS = kernels.o main.o

tumour_growth: $(OBJS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

kernels.o kernels.h &: kernels.py
	$(PYC) $(CFLAGS) -c kernels.py --sdfg-header=kernels.h

main.o: kernels.h

clean:
	rm -f tumour_growth kernels.h $(OBJS)

.PHONY: clean
