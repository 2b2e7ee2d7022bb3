! make_particle assigns only position, so mass must keep its default value. The dump of gfortran 12
! and 13 does not show that initialization.
module particles
  implicit none
  type particle
    real(8) :: position = 0d0
    real(8) :: mass = 2.5d0
  end type
contains
  function make_particle(position) result(created)
    real(8), intent(in) :: position
    type(particle) :: created
    created%position = position
  end function
end module

program main
  use particles
  implicit none
  integer, parameter :: n = 1000000
  type(particle), allocatable :: cloud(:)
  integer :: i
  allocate (cloud(n))
  do i = 1, n
    cloud(i) = make_particle(sqrt(dble(i)))
  end do
  print '(a,f10.1)', 'total mass', sum(cloud%mass)
end program
