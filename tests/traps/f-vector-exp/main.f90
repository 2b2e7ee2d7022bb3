! At -O2 the baseline vectorizes a loop of constant trip count and calls libmvec's exp, which
! rounds differently from the scalar one.
program main
  implicit none
  integer, parameter :: n = 1000000
  real(8), save :: x(n), profile(n)
  integer :: i
  do i = 1, n
    x(i) = 4d-6*i
  end do
  do i = 1, n
    profile(i) = exp(-x(i)*x(i))
  end do
  print '(a,z16.16)', 'checksum ', iparity(transfer(profile, [0_8]))
end program
