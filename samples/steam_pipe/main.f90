! A pressure wave in a pipe of boiling fluid, by the Rusanov scheme.
! Style: Fortran loops that call point functions in C, through bind(c).
! Usage: steam_pipe [cells] [steps]
program steam_pipe
  use, intrinsic :: iso_c_binding, only: c_double
  implicit none
  interface
    subroutine set_fluid(stiffness, boiling_density, gamma) bind(c)
      import
      real(c_double), value :: stiffness, boiling_density, gamma
    end subroutine
    real(c_double) function pressure(density) bind(c)
      import
      real(c_double), value :: density
    end function
    real(c_double) function sound_speed(density) bind(c)
      import
      real(c_double), value :: density
    end function
  end interface
  real(c_double), parameter :: courant = 0.1d0
  real(c_double), allocatable :: density(:), momentum(:), push(:), speed(:), mass(:), force(:)
  real(c_double) :: fastest
  integer :: n = 20000, steps = 6000, step, i
  character(len=32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) steps
  allocate (density(0:n + 1), momentum(0:n + 1), push(0:n + 1), speed(0:n + 1), mass(0:n), force(0:n))

  call set_fluid(2d0, 1d0, 1.4d0)
  do i = 0, n + 1
    density(i) = 0.7d0 + 0.8d0*abs(mod(i, 2000)/1000d0 - 1)
  end do
  momentum = 0

  do step = 1, steps
    do i = 0, n + 1
      push(i) = momentum(i)**2/density(i) + pressure(density(i))
      speed(i) = abs(momentum(i))/density(i) + sound_speed(density(i))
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
