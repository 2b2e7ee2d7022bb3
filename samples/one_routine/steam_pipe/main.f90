! steam_pipe in one routine, to compare with.
program steam_pipe
  use, intrinsic :: iso_c_binding, only: c_double
  implicit none
  real(c_double), parameter :: courant = 0.1d0
  real(c_double), allocatable :: density(:), momentum(:), push(:), speed(:), mass(:), force(:)
  real(c_double) :: fastest, ratio, pressure
  real(c_double), volatile :: given(3) = [2d0, 1d0, 1.4d0]
  real(c_double) :: stiffness, boiling_density, gamma
  integer :: n = 20000, steps = 6000, step, i
  character(len=32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) steps
  allocate (density(0:n + 1), momentum(0:n + 1), push(0:n + 1), speed(0:n + 1), mass(0:n), force(0:n))

  stiffness = given(1); boiling_density = given(2); gamma = given(3)
  do i = 0, n + 1
    density(i) = 0.7d0 + 0.8d0*abs(mod(i, 2000)/1000d0 - 1)
  end do
  momentum = 0

  do step = 1, steps
    do i = 0, n + 1
      ratio = density(i)/boiling_density
      if (ratio > 1) then
        pressure = 1 + stiffness*(ratio*ratio - 1)/(1 + 0.1d0*ratio)
      else
        pressure = ratio*sqrt(ratio)
      end if
      push(i) = momentum(i)**2/density(i) + pressure
      speed(i) = abs(momentum(i))/density(i) + sqrt(gamma*pressure/density(i))
    end do
    do i = 0, n
      fastest = max(speed(i), speed(i + 1))
      mass(i) = momentum(i) + momentum(i + 1) - fastest*(density(i + 1) - density(i))
      force(i) = push(i) + push(i + 1) - fastest*(momentum(i + 1) - momentum(i))
    end do
    do i = 1, n
      density(i) = density(i) - 0.5d0*courant*(mass(i) - mass(i - 1))
      momentum(i) = momentum(i) - 0.5d0*courant*(force(i) - force(i - 1))
    end do
  end do

  print '(a, es18.10)', 'mass          ', sum(density)
  print '(a, es18.10)', 'peak momentum ', maxval(abs(momentum))
end program
