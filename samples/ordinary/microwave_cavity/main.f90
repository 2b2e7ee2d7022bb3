! Maxwell's equations in a metal box with a dielectric, on a Yee grid, with a source and a probe.
! Usage: microwave_cavity [cells per side] [steps]
module fields
  implicit none
  integer :: n = 90
  real, allocatable, dimension(:, :, :) :: ex, ey, ez, hx, hy, hz, gain
contains
  subroutine advance_h()
    integer :: i, j, k
    do k = 1, n - 1
      do j = 1, n - 1
        do i = 1, n - 1
          hx(i, j, k) = hx(i, j, k) + 0.5*(ey(i, j, k + 1) - ey(i, j, k) - ez(i, j + 1, k) + ez(i, j, k))
          hy(i, j, k) = hy(i, j, k) + 0.5*(ez(i + 1, j, k) - ez(i, j, k) - ex(i, j, k + 1) + ex(i, j, k))
          hz(i, j, k) = hz(i, j, k) + 0.5*(ex(i, j + 1, k) - ex(i, j, k) - ey(i + 1, j, k) + ey(i, j, k))
        end do
      end do
    end do
  end subroutine

  subroutine advance_e()
    integer :: i, j, k
    do k = 2, n - 1
      do j = 2, n - 1
        do i = 2, n - 1
          ex(i, j, k) = ex(i, j, k) + gain(i, j, k)*(hz(i, j, k) - hz(i, j - 1, k) - hy(i, j, k) + hy(i, j, k - 1))
          ey(i, j, k) = ey(i, j, k) + gain(i, j, k)*(hx(i, j, k) - hx(i, j, k - 1) - hz(i, j, k) + hz(i - 1, j, k))
          ez(i, j, k) = ez(i, j, k) + gain(i, j, k)*(hy(i, j, k) - hy(i - 1, j, k) - hx(i, j, k) + hx(i, j - 1, k))
        end do
      end do
    end do
  end subroutine
end module

program microwave_cavity
  use fields
  implicit none
  integer :: steps = 800, step
  real, allocatable :: probe(:)
  character(32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) steps
  allocate (ex(n, n, n), ey(n, n, n), ez(n, n, n), hx(n, n, n), hy(n, n, n), hz(n, n, n), source=1e-3)
  allocate (gain(n, n, n), probe(steps))
  gain = 0.5
  gain(:, :, :n/3) = 0.2
  do step = 1, steps
    call advance_h()
    call advance_e()
    ez(n/2, n/2, n/2) = ez(n/2, n/2, n/2) + sin(0.2*step)
    probe(step) = ez(n/3, n/3, n/2)
  end do
  print '(a, f9.4)', 'strongest signal ', maxval(abs(probe))
end program
