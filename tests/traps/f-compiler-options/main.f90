! compiler_options() must give the user's flags, although the file is compiled again with others.
program main
  use iso_fortran_env, only: compiler_options
  implicit none
  integer, parameter :: n = 1000000
  real(8), allocatable :: a(:)
  character(:), allocatable :: options
  integer :: i
  options = compiler_options()
  print '(a)', options
  print '(a,l1)', 'optimized: ', index(options, '-O2') > 0
  allocate (a(n))
  do i = 1, n
    a(i) = sqrt(dble(i))
  end do
  print '(f0.3)', sum(a)
end program
