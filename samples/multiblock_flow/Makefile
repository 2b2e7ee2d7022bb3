ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = multiblock_flow.o

multiblock_flow: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f multiblock_flow $(OBJS) *.mod

.PHONY: clean
