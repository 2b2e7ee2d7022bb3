! The types and procedures of the programs in this directory. It is compiled separately,
! so the source of a program that uses a type does not show its default values.
module types
  implicit none
  integer, parameter :: n = 300
  integer :: finalized_count = 0, assigned_count = 0
  real(8) :: finalized_total = 0

  type vector
    real(8) :: x = 1.5d0, y = -2
  end type
  type, extends(vector) :: body
    type(vector) :: forces(2) = [vector(3, 4), vector(5, 6)]
    integer :: tags(3) = 7
    logical :: is_active = .true.
  end type
  type partial
    real(8) :: scale = 2, value
  end type
  type handle
    real(8) :: value
  contains
    final :: close_handle
  end type
  type wrapper
    type(handle) :: inner
  end type
  type buffer
    real(8), allocatable :: values(:), scalar
  end type
  type counted
    real(8) :: value
  contains
    procedure :: assign_counted
    generic :: assignment(=) => assign_counted
  end type
  type holder
    type(counted) :: item
    real(8) :: weight
  end type
  type grid
    real(8) :: cells(n)
  end type

  interface
    subroutine update(x)
      real(8) :: x
    end subroutine
  end interface
  pointer :: update
contains
  impure elemental subroutine close_handle(item)
    type(handle), intent(inout) :: item
    finalized_count = finalized_count + 1
  end subroutine
  impure elemental subroutine assign_counted(target, source)
    class(counted), intent(inout) :: target
    type(counted), intent(in) :: source
    assigned_count = assigned_count + 1
    target%value = source%value + 1
  end subroutine
  subroutine negate(x)
    real(8) :: x
    x = -x
  end subroutine
  pure integer function size(item)
    type(vector), intent(in) :: item
    size = int(item%x)
  end function
end module

subroutine update(x)
  real(8) :: x
  x = x + 1
end subroutine

subroutine advance(x)
  real(8) :: x
  x = x + 2
end subroutine
