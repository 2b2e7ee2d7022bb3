! Potential flow round an ellipse: a dense system of source panels, solved with partial pivoting.
! Usage: panel_method [panels] [angles of attack]
program panel_method
  implicit none
  real(8), parameter :: pi = 3.141592653589793d0
  integer :: n = 1800, angles = 20, i, j, case
  real(8), allocatable :: a(:, :), x(:), y(:), nx(:), ny(:), length(:), b(:)
  integer, allocatable :: order(:)
  real(8) :: t, total = 0
  character(32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) angles
  allocate (a(n, n), x(n), y(n), nx(n), ny(n), length(n), b(n), order(n))
  do i = 1, n
    t = 2*pi*(i - 0.5d0)/n
    x(i) = cos(t); y(i) = 0.3d0*sin(t)
    length(i) = hypot(sin(t), 0.3d0*cos(t))
    nx(i) = 0.3d0*cos(t)/length(i); ny(i) = sin(t)/length(i)
  end do
  do j = 1, n
    do i = 1, n
      if (i == j) then
        a(i, j) = 0.5d0
      else
        a(i, j) = length(j)/n*((x(i) - x(j))*nx(i) + (y(i) - y(j))*ny(i))/((x(i) - x(j))**2 + (y(i) - y(j))**2)
      end if
    end do
  end do
  call factor(n, a, order)
  do case = 1, angles
    b = -cos(0.02d0*case)*nx - sin(0.02d0*case)*ny
    call solve(n, a, order, b)
    total = total + sum(abs(b)*length)/n
  end do
  print '(a, es16.8)', 'mean source strength ', total/angles
end program

subroutine factor(n, a, order)
  implicit none
  integer :: n, order(n), i, j, k
  real(8) :: a(n, n), t
  do k = 1, n
    order(k) = k
    do i = k + 1, n
      if (abs(a(i, k)) > abs(a(order(k), k))) order(k) = i
    end do
    do j = 1, n
      t = a(k, j); a(k, j) = a(order(k), j); a(order(k), j) = t
    end do
    a(k + 1:, k) = a(k + 1:, k)/a(k, k)
    do j = k + 1, n
      do i = k + 1, n
        a(i, j) = a(i, j) - a(i, k)*a(k, j)
      end do
    end do
  end do
end subroutine

subroutine solve(n, a, order, b)
  implicit none
  integer :: n, order(n), k
  real(8) :: a(n, n), b(n), t
  do k = 1, n
    t = b(k); b(k) = b(order(k)); b(order(k)) = t
  end do
  do k = 1, n
    b(k + 1:) = b(k + 1:) - b(k)*a(k + 1:, k)
  end do
  do k = n, 1, -1
    b(k) = b(k)/a(k, k)
    b(:k - 1) = b(:k - 1) - b(k)*a(:k - 1, k)
  end do
end subroutine
