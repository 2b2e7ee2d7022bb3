! At -O3 the baseline does not vectorize this loop with branches, and calls scalar exp. libmvec's
! exp rounds differently.
program main
  implicit none
  real(8), allocatable :: profile(:)
  real(8) :: x, amplitude
  integer :: i, n
  n = 1000000 + command_argument_count()
  allocate (profile(n))
  do i = 1, n
    x = 4d-6*i
    if (x < 1) then
      amplitude = 1 + x
    else if (x < 3) then
      amplitude = 2/x
    else
      amplitude = 0.1d0*x
    end if
    profile(i) = amplitude*exp(-x*x)
  end do
  print '(a,z16.16)', 'checksum ', iparity(transfer(profile, [0_8]))
end program
