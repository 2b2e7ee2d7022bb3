ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = cloud_physics.o

cloud_physics: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f cloud_physics $(OBJS) *.mod

.PHONY: clean
