ifeq ($(origin FC),default)
FC = gfortran
endif
CFLAGS ?= -O2
FFLAGS ?= -O2
OBJS = level1.o main.o

factor_model: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

clean:
	rm -f factor_model $(OBJS)

.PHONY: clean
