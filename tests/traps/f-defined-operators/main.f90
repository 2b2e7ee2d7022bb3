! gfortran lists defined operators in an order that statement labels change.
module operators
  implicit none
  interface operator(.doubled.)
    module procedure compute_doubled
  end interface
  interface operator(.halved.)
    module procedure compute_halved
  end interface
  interface operator(.negated.)
    module procedure compute_negated
  end interface
  interface operator(.squared.)
    module procedure compute_squared
  end interface
  interface operator(.shifted.)
    module procedure compute_shifted
  end interface
contains
  elemental real(8) function compute_doubled(a) result(b)
    real(8), intent(in) :: a
    b = 2*a
  end function
  elemental real(8) function compute_halved(a) result(b)
    real(8), intent(in) :: a
    b = a/2
  end function
  elemental real(8) function compute_negated(a) result(b)
    real(8), intent(in) :: a
    b = -a
  end function
  elemental real(8) function compute_squared(a) result(b)
    real(8), intent(in) :: a
    b = a*a
  end function
  elemental real(8) function compute_shifted(a) result(b)
    real(8), intent(in) :: a
    b = a + 1
  end function
end module
program main
  use operators
  implicit none
  real(8), allocatable :: u(:)
  allocate (u(1000000), source=3d0)
  u = (.doubled. u) + (.halved. u) + (.negated. u) + (.squared. u) + (.shifted. u)
  print *, sum(u)
end program
