! A hot plate with cold edges cools down.
! Style: external routines without interfaces, blocks of matrices, COMMON, argument checks.
! Usage: plate_cooling [points per side] [steps]
program plate_cooling
  implicit none
  double precision, allocatable :: t(:, :), work(:, :)
  double precision :: diffusion, loss, ambient
  common /plate/ diffusion, loss, ambient
  integer :: n = 2500, steps = 200, step, i, j
  character(len=32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) steps
  allocate (t(n, n), work(n, n))

  diffusion = 0.2d0
  loss = 0.001d0
  ambient = 20
  t = ambient
  do j = 2, n - 1
    do i = 2, n - 1
      t(i, j) = 300 + mod(7*i + 3*j, 200)
    end do
  end do

  do step = 1, steps
    call sweep(n, n, t, work, n)
    call copy_block(n - 2, n - 2, work(2, 2), t(2, 2), n)
  end do

  print '(a, es18.10)', 'mean   ', sum(t)/size(t)
  print '(a, es18.10)', 'centre ', t(n/2, n/2)
end program
