! Smoke in a swirling wind on a periodic grid: semi-Lagrangian transport, then diffusion.
! Usage: smoke_plume [points per side] [steps]
program smoke_plume
  implicit none
  integer :: n = 512, steps = 500, step, i, j, i0, j0, i1, j1
  real(8), allocatable, dimension(:, :) :: smoke, carried, u, v
  real(8) :: x, y, fx, fy
  character(32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) steps
  allocate (smoke(n, n), carried(n, n), u(n, n), v(n, n))
  do j = 1, n
    do i = 1, n
      x = 6.283185307179586d0*i/n; y = 6.283185307179586d0*j/n
      u(i, j) = 1.3d0*sin(x)*cos(y) + 0.4d0
      v(i, j) = -1.3d0*cos(x)*sin(y)
      smoke(i, j) = exp(-(x - 2)**2 - (y - 3)**2)
    end do
  end do

  do step = 1, steps
    do j = 1, n
      do i = 1, n
        x = i - u(i, j); y = j - v(i, j)
        i0 = floor(x); j0 = floor(y)
        fx = x - i0; fy = y - j0
        i1 = modulo(i0, n) + 1; j1 = modulo(j0, n) + 1
        i0 = modulo(i0 - 1, n) + 1; j0 = modulo(j0 - 1, n) + 1
        carried(i, j) = (1 - fy)*((1 - fx)*smoke(i0, j0) + fx*smoke(i1, j0)) &
                        + fy*((1 - fx)*smoke(i0, j1) + fx*smoke(i1, j1))
      end do
    end do
    smoke = 0.96d0*carried + 0.01d0*(cshift(carried, 1, 1) + cshift(carried, -1, 1) &
                                     + cshift(carried, 1, 2) + cshift(carried, -1, 2))
    if (mod(step, 100) == 0 .or. step == steps) print '(i5, 2es16.7)', step, sum(smoke), maxval(smoke)
  end do
end program
