! An ASSOCIATE selector in parentheses is an expression, so first is a copy of a(1,j). The dump of
! gfortran 13 and later shows it as an alias, which would become 1 in the first iteration.
program main
  implicit none
  integer, parameter :: n = 1000
  real(8), allocatable :: a(:,:)
  integer :: i, j
  allocate (a(n,n))
  do j = 1, n
    do i = 1, n
      a(i,j) = 4*i
    end do
  end do
  do j = 1, n
    associate (first => (a(1,j)))
      do i = 1, n
        a(i,j) = a(i,j)/first
      end do
    end associate
  end do
  print '(a,f7.1)', 'last element', a(n,n)
end program
