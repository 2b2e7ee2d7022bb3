ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = heat_exchanger.o

heat_exchanger: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f heat_exchanger $(OBJS) *.mod

.PHONY: clean
