ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = reaction_diffusion.o

reaction_diffusion: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f reaction_diffusion $(OBJS) *.mod

.PHONY: clean
