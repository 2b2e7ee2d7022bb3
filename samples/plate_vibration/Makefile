ifeq ($(origin FC),default)
FC = gfortran
endif
FFLAGS ?= -O2
OBJS = plate_vibration.o

plate_vibration: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f plate_vibration $(OBJS)

.PHONY: clean
