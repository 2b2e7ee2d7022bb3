! Under -fmax-stack-var-size=0 gfortran gives the local array table static storage, so it keeps its
! values between calls, as legacy code assumes. It must not be privatized when the call is inlined.
subroutine evaluate_polynomial(x, y, is_first_call)
  implicit none
  real(8), intent(in) :: x
  real(8), intent(out) :: y
  logical, intent(in) :: is_first_call
  real(8) :: table(100)
  integer :: k
  if (is_first_call) then
    do k = 1, 100
      table(k) = 1d0/k
    end do
  end if
  y = 0
  do k = 1, 100
    y = y*x + table(k)
  end do
end subroutine

program main
  implicit none
  integer, parameter :: n = 100000
  real(8) :: y(n)
  integer :: i
  do i = 1, n
    call evaluate_polynomial(dble(i)/n, y(i), i == 1)
  end do
  print '(a,f7.4)', 'last value', y(n)
end program
