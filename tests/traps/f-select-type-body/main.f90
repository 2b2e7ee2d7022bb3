! The sum is read only inside a SELECT TYPE block, which gfortran 14 and later dump differently.
module statistics
  implicit none
  type summary
    real(8) :: total = -1
  end type
contains
  subroutine update_and_sum(a, n, output)
    integer, intent(in) :: n
    real(8), intent(inout) :: a(n)
    class(summary), intent(inout) :: output
    real(8) :: s
    integer :: i
    s = 0
    do i = 1, n
      a(i) = sqrt(a(i) + i)
      s = s + a(i)
    end do
    select type (output)
    type is (summary)
      output%total = s
    end select
  end subroutine
end module

program main
  use statistics
  implicit none
  integer, parameter :: n = 1000000
  real(8), allocatable :: a(:)
  type(summary) :: output
  allocate (a(n), source=1d0)
  call update_and_sum(a, n, output)
  print '(a,f12.1)', 'total', output%total
end program
