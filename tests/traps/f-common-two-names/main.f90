! One region accesses one COMMON variable under several names: through a module, and through local
! COMMON declarations of other shapes. A store under one name is a store under all.
module settings
  implicit none
  real(8) :: scale, table(1000), other(1000)
  common /parameters/ scale /tables/ table /others/ other
contains
  real(8) function get_scale()
    get_scale = scale
  end function
  subroutine fill_array(a, n)
    integer, intent(in) :: n
    real(8), intent(out) :: a(n)
    real(8) :: factor
    common /parameters/ factor
    integer :: i
    do i = 1, n
      a(i) = sqrt(i + factor)*get_scale()
    end do
  end subroutine
  subroutine accumulate(a, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: a(n)
    real(8) :: factor
    common /parameters/ factor
    integer :: i
    do i = 1, n
      factor = 0.5d0*factor + 1d-3*a(i)
      a(i) = a(i) + get_scale()
    end do
  end subroutine
  subroutine shift_table(n)
    integer, intent(in) :: n
    real(8) :: first, rest(999), alias(1000)
    common /tables/ first, rest
    common /others/ alias
    integer :: i
    do i = 1, n
      rest(i) = sqrt(get_entry(i) + first) + i
    end do
    do i = 1, n
      alias(i + 1) = sqrt(other(i)) + i
    end do
  end subroutine
  real(8) function get_entry(i)
    integer, intent(in) :: i
    get_entry = table(i)
  end function
end module

program main
  use settings
  implicit none
  integer, parameter :: n = 1000000
  real(8), allocatable :: a(:)
  allocate (a(n))
  scale = 2
  call fill_array(a, n)
  print '(f0.3)', a(n)
  call accumulate(a, n)
  table = 3
  other = 5
  call shift_table(999)
  print *, a(n), scale, sum(table), sum(other)
end program
