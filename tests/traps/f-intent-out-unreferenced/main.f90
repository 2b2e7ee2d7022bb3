! An INTENT(OUT) dummy is initialized, deallocated and finalized even if the body never names it.
module resets
  implicit none
  type counter
    integer :: count = 0
  end type
  type buffer
    real(8), allocatable :: values(:)
  end type
  type handle
    integer :: descriptor
  contains
    final :: close_handle
  end type
  integer :: open_count
contains
  subroutine close_handle(item)
    type(handle), intent(inout) :: item
    open_count = open_count - 1
  end subroutine
  subroutine reset_counter(item)
    type(counter), intent(out) :: item
  end subroutine
  subroutine reset_buffer(item)
    type(buffer), intent(out) :: item
  end subroutine
  subroutine reset_array(values)
    real(8), allocatable, intent(out) :: values(:)
  end subroutine
  subroutine reset_handle(item)
    type(handle), intent(out) :: item
  end subroutine
end module

program main
  use resets
  implicit none
  integer, parameter :: n = 200000
  type(counter), save :: counters(n) = counter(7)
  type(buffer), save :: buffers(n), arrays(n)
  type(handle), save :: handles(n)
  real(8), save :: a(n) = 1
  integer :: i
  open_count = n
  do i = 1, n; allocate (buffers(i)%values(1), arrays(i)%values(1)); end do
  do i = 1, n; a(i) = sqrt(a(i) + i); call reset_counter(counters(i)); end do
  print '(a,1x,i0)', 'not initialized', count(counters%count /= 0)
  do i = 1, n; a(i) = sqrt(a(i) + i); call reset_buffer(buffers(i)); end do
  print '(a,1x,i0)', 'component allocated', count([(allocated(buffers(i)%values), i = 1, n)])
  do i = 1, n; a(i) = sqrt(a(i) + i); call reset_array(arrays(i)%values); end do
  print '(a,1x,i0)', 'array allocated', count([(allocated(arrays(i)%values), i = 1, n)])
  do i = 1, n; a(i) = sqrt(a(i) + i); call reset_handle(handles(i)); end do
  print '(a,1x,i0)', 'not finalized', open_count
  print '(f0.3)', sum(a)
end program
