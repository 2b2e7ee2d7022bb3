! gfortran calls its library for a MATMUL of 200 x 200 doubles. That sums in another order than a
! loop over the inner index, with instructions that depend on the processor.
program main
  implicit none
  integer, parameter :: n = 200
  real(8), allocatable :: a(:,:), b(:,:), c(:,:)
  integer :: i, j
  allocate (a(n,n), b(n,n), c(n,n))
  do j = 1, n
    do i = 1, n
      a(i,j) = 1d0/(i + j)
      b(i,j) = dble(i - j)/(i + 2*j)
    end do
  end do
  c = matmul(a, b)
  print '(es24.16)', c(17,40)
  print '(a,z16.16)', 'checksum ', iparity(transfer(c, [0_8]))
end program
