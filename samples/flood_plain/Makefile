ifeq ($(origin FC),default)
FC = gfortran
endif
# Only sdfg-cc can compile the kernels. Any compiler can link them.
PYC ?= sdfg-cc
FFLAGS ?= -O2
OBJS = routing.o routing_module.o main.o

flood_plain: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

routing.o routing_module.f90 &: routing.py
	$(PYC) $(FFLAGS) -c routing.py --sdfg-module=routing_module.f90

main.o: routing_module.o

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f flood_plain routing_module.f90 routing.mod $(OBJS)

.PHONY: clean
