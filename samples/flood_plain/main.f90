! Rain falls on uneven ground and gathers in the hollows. The routing is in routing.py.
! Usage: flood_plain [size [steps]]
program flood_plain
  use, intrinsic :: iso_c_binding, only: c_int64_t
  use routing
  implicit none
  real(8), allocatable :: ground(:, :), depth(:, :), gain(:, :)
  integer(c_int64_t) :: n
  integer :: steps, step, i, j

  n = argument(1, 1200)
  steps = argument(2, 200)
  if (n < 3) error stop 'the size must be at least 3'
  allocate (ground(n, n), depth(n, n), gain(n, n))
  do j = 1, int(n)
    do i = 1, int(n)
      ground(i, j) = abs(mod(i + 2 * j, 61) - 30) / 40d0 + abs(mod(3 * i + j, 47) - 23) / 90d0
    end do
  end do
  depth = 0.01d0
  gain = 0

  do step = 1, steps
    call inflow(ground, depth, gain, n, n)
    depth(2:n - 1, 2:n - 1) = depth(2:n - 1, 2:n - 1) + gain(2:n - 1, 2:n - 1) + 1d-4
  end do

  print '(a, es24.16, a, es24.16)', 'volume', sum(depth), ', deepest', maxval(depth)

contains

  integer function argument(position, default)
    integer, intent(in) :: position, default
    character(32) :: word
    argument = default
    call get_command_argument(position, word)
    if (word /= '') read (word, *) argument
  end function
end program
