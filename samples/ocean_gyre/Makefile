ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = basin.o dynamics.o poisson.o main.o

ocean_gyre: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

dynamics.o poisson.o: basin.o
main.o: basin.o dynamics.o poisson.o

clean:
	rm -f ocean_gyre $(OBJS) *.mod

.PHONY: clean
