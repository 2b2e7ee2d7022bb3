! Finalization, deallocation, allocation on assignment and defined assignment. A loop that is marked
! "generated" must run as generated code.
module actions
  use types, hidden_size => size
  implicit none
  type tally
    real(8) :: value
  contains
    final :: add_tallies
  end type
contains
  subroutine add_tallies(items)
    type(tally), intent(inout) :: items(:)
    finalized_total = finalized_total + sum(items%value)
  end subroutine
  subroutine leave_unreferenced(x)
    real(8), intent(inout) :: x
    type(handle) :: unused
    x = x + 1
  end subroutine
  subroutine leave_component(x)
    real(8), intent(inout) :: x
    type(wrapper) :: unused(2)
    x = x + 1
  end subroutine
  subroutine fill_tallies()
    type(tally) :: fixed(n)
    type(tally), allocatable :: allocated_ones(:)
    integer :: i
    allocate (allocated_ones(n))
    do i = 1, n; fixed(i)%value = 1d0/i; allocated_ones(i)%value = i; end do ! generated
  end subroutine
  type(handle) function open_handle(x)
    real(8), intent(in) :: x
    open_handle%value = x
  end function
  real(8) function read_handle(item)
    type(handle), intent(in) :: item
    read_handle = item%value
  end function
  subroutine replace_polymorphic(item, source)
    class(vector), allocatable, intent(inout) :: item
    type(vector), intent(in) :: source
    item = source
  end subroutine
end module

program main
  use actions
  implicit none
  type(handle) :: handles(n), copies(n)
  type(buffer) :: buffers(n)
  type(holder) :: holders(n), other_holders(n)
  type(counted) :: items(n)
  class(vector), allocatable :: polymorphic
  real(8), allocatable :: scalar, array(:)
  real(8) :: a(n)
  integer :: i
  do i = 1, n; a(i) = 1d0/i; handles(i)%value = i; holders(i)%item%value = i; end do ! generated
  holders%weight = 2
  do i = 1, n; call leave_unreferenced(a(i)); end do
  print *, finalized_count
  do i = 1, n; call leave_component(a(i)); end do
  print *, finalized_count
  do i = 1, n
    block
      type(handle) :: unused
      a(i) = a(i)/3
    end block
  end do
  print *, finalized_count
  do i = 1, n; copies(i) = handles(i); end do
  print *, finalized_count
  do i = 1, n; a(i) = a(i) + read_handle(open_handle(a(i))); end do
  print *, finalized_count
  call fill_tallies()
  print *, finalized_total
  do i = 1, n; scalar = a(i); a(i) = scalar*2; end do
  do i = 1, n; buffers(i)%scalar = a(i); end do
  do i = 1, n; buffers(i)%values = a(:3)*i; end do
  do i = 1, n; array = a(:1 + mod(i, 5)); a(i) = sum(array); end do
  print *, scalar, buffers(n)%scalar, buffers(n)%values, array, a(::97)
  allocate (body :: polymorphic)
  do i = 1, n; call replace_polymorphic(polymorphic, vector(a(i), 2)); end do
  print *, polymorphic%x, same_type_as(polymorphic, vector(1, 2))
  deallocate (polymorphic)
  allocate (body :: polymorphic)
  do i = 1, n; a(i) = a(i)/2; polymorphic = vector(a(i), 2); end do
  print *, polymorphic%x, same_type_as(polymorphic, vector(1, 2))
  do i = 1, n; other_holders(i) = holders(i); end do
  print *, assigned_count, other_holders(::97)
  do i = 1, n; items(i) = holders(i)%item; end do
  print *, assigned_count, items(::97)
  items = items(n:1:-1)
  print *, assigned_count, items(::97)
end program
