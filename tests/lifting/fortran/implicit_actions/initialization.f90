! Default initialization. A loop that is marked "generated" must run as generated code.
module makers
  use types, only: n, vector, body, partial
  implicit none
contains
  function make_body(x) result(created)
    real(8), intent(in) :: x
    type(body) :: created
    created%x = x
  end function
  type(vector) function make_vector(x)
    real(8), intent(in) :: x
    make_vector%y = make_vector%y + x
  end function
  type(partial) function make_partial(x)
    real(8), intent(in) :: x
    make_partial%value = x
  end function
  type(vector) function make_default()
  end function
  real(8) function use_locals(x)
    real(8), intent(in) :: x
    type(body) :: one
    type(vector) :: several(3)
    one%y = one%y*x
    several(2)%x = several(2)%x + x
    use_locals = one%y + one%forces(2)%x + one%tags(3) + several(2)%x + several(3)%y
  end function
  subroutine reset(item, other)
    type(body), intent(out) :: item
    type(vector), intent(out), optional :: other
  end subroutine
  subroutine reset_all(items, x)
    type(vector), intent(out) :: items(:)
    real(8), intent(in) :: x
    items(1)%x = x
  end subroutine
  elemental subroutine reset_each(item, x)
    type(vector), intent(out) :: item
    real(8), intent(in) :: x
    item%x = item%x*x
  end subroutine
  subroutine reset_partial(item)
    type(partial), intent(out) :: item
    item%value = 3
  end subroutine
  subroutine reset_polymorphic(item)
    class(vector), intent(out) :: item
  end subroutine
end module

program main
  use makers
  implicit none
  type(body) :: bodies(n)
  type(vector) :: vectors(n), table(4, n)
  type(partial) :: partials(n)
  real(8) :: a(n)
  integer :: i
  do i = 1, n; bodies(i) = make_body(1d0/i); end do ! generated
  print *, bodies(::97)
  do i = 1, n; vectors(i) = make_vector(1d0/i); end do ! generated
  print *, vectors(::97)
  do i = 1, n; partials(i) = make_partial(1d0/i); end do ! generated
  print *, partials(::97)
  do i = 1, n; a(i) = use_locals(1d0/i); end do ! generated
  print *, a(::97)
  do i = 1, n; call reset(bodies(i), vectors(i)); end do ! generated
  print *, bodies(::97), vectors(::97)
  do i = 1, n; bodies(i)%tags = i; call reset(bodies(i)); end do ! generated
  print *, bodies(::97)
  table = vector(0, 0)
  do i = 1, n; call reset_all(table(::2, i), a(i)); end do ! generated
  print *, table(:, ::97)
  call reset_each(vectors, a) ! generated
  print *, vectors(::97)
  do i = 1, n ! generated
    block
      type(vector) :: local
      local%x = local%x + i
      a(i) = local%x*local%y
    end block
  end do
  print *, a(::97)
  do i = 1, n; a(i) = a(i)/3; vectors(i) = make_default(); end do
  print *, vectors(::97)
  do i = 1, n; partials(i)%scale = i; call reset_partial(partials(i)); end do
  print *, partials(::97)
  do i = 1, n; bodies(i)%tags = i; call reset_polymorphic(bodies(i)); end do
  print *, bodies(::97)
end program
