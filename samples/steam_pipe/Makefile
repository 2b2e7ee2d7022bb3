ifeq ($(origin FC),default)
FC = gfortran
endif
CFLAGS ?= -O2
FFLAGS ?= -O2
OBJS = properties.o main.o

steam_pipe: $(OBJS)
	$(FC) $(FFLAGS) $(LDFLAGS) -o $@ $(OBJS) $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

clean:
	rm -f steam_pipe $(OBJS)

.PHONY: clean
