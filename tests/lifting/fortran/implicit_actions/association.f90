! Aliases of other data or procedures, and uses that gfortran's dump does not show. A loop
! that is marked "generated" must run as generated code.
module uses
  use types, only: n, vector, body, buffer, grid, negate, update, length => size
  implicit none
contains
  subroutine associate_names(a)
    real(8), intent(inout) :: a(n, n)
    type(vector) :: item
    integer :: i, j, k
    do j = 1, n ! generated
      associate (copy => (a(1, j)), alias => a(2, j), total => (a(1, j)) + (a(2, j)))
        a(:2, j) = 3
        a(3, j) = copy + 2*alias + total
      end associate
    end do
    do j = 1, n ! generated
      k = j
      named: associate (copy => ((k)))
        k = k + 1
        a(4, j) = copy
      end associate named
    end do
    do j = 1, n
      associate (copy => (a(:, j)))
        do i = 2, n; a(i, j) = copy(i - 1) + 1; end do
      end associate
    end do
    do j = 1, n
      associate (copy => (item))
        item%x = j
        a(5, j) = copy%x
      end associate
    end do
    do j = 2, n
      associate (transposed => transpose(a))
        a(6, j) = j
        a(7, j) = transposed(j, 6)
      end associate
    end do
    shifted: associate (column => a(:, 1))
      forall (i=2:n) a(i, 1) = column(i - 1)
    end associate shifted
  end subroutine

  subroutine select_dynamic(a, anything, ranked)
    real(8), intent(inout) :: a(n), ranked(..)
    class(*), intent(inout) :: anything
    real(8) :: total, last
    integer :: i
    total = 0
    do i = 1, n; last = a(i)/3; total = total + last; a(i) = last; end do ! generated
    select type (item => anything)
    type is (real(8))
      item = total
      do i = 1, n; a(i) = a(i)*total; end do ! generated
    class default
      a = 0
    end select
    select rank (values => ranked)
    rank (0)
      values = last
    end select
  end subroutine

  subroutine print_namelist()
    real(8) :: values(8), weights(8)
    integer :: i
    namelist /results/ values
    do i = 1, 8; weights(i) = 1d0/i; values(i) = weights(i)*3; end do ! generated
    write (*, nml=results)
  end subroutine

  subroutine use_length_in_conditions(a)
    real(8), intent(inout) :: a(n)
    integer :: i, k
    k = 1
    do i = 1, n; k = 1 + mod(i, 7); a(i) = a(i) + k; end do ! generated
    if (a(1) > 1d9) then
      print *, 'large'
    else if (any([character(len=k) :: 'abcdefgh'] == 'abcdefg')) then
      print *, 'seven'
    end if
  end subroutine

  subroutine call_pointers(a)
    real(8), intent(inout) :: a(n)
    procedure(negate), pointer :: advance
    integer :: i
    advance => negate
    update => negate
    do i = 1, n; call advance(a(i)); end do
    print *, a(::97)
    do i = 1, n; call update(a(i)); end do
  end subroutine

  subroutine shift_through_aliases(a)
    real(8), intent(inout) :: a(n)
    real(8) :: left(n), right(n)
    equivalence (left, right)
    type(grid), target :: storage
    class(grid), pointer :: source, target
    left = a
    left(2:) = right(:n - 1) + 1
    storage%cells = left
    source => storage
    target => storage
    target%cells(2:) = source%cells(:n - 1) + 1
    a = storage%cells
  end subroutine

  elemental real(8) function add_optional(x, term, item)
    real(8), intent(in) :: x
    real(8), intent(in), optional :: term
    type(vector), intent(in), optional :: item
    add_optional = x/3
    if (present(term)) add_optional = add_optional + term
    if (present(item)) add_optional = add_optional + item%x
  end function
  subroutine pass_unallocated(a)
    real(8), intent(inout) :: a(n)
    type(buffer) :: empty
    class(vector), allocatable :: item
    a = add_optional(a, empty%scalar) ! generated
    print *, a(7)
    a = add_optional(a, item=item) ! generated
    print *, a(7)
    a = add_optional(a, empty%values)
  end subroutine

  pure logical function is_positive(x)
    real(8), intent(in) :: x
    is_positive = x > 0
  end function
  subroutine test_if_present(a, threshold)
    real(8), intent(inout) :: a(n)
    real(8), intent(in), optional :: threshold
    integer :: i
    do i = 1, n ! generated
      if (present(threshold) .and. is_positive(threshold)) a(i) = 0
      if (.not. present(threshold) .or. is_positive(threshold)) a(i) = a(i)/7
    end do
  end subroutine
end module

program main
  use uses
  implicit none
  real(8) :: a(n, n), total, last
  type(vector) :: item
  integer :: i, j
  do j = 1, n; do i = 1, n; a(i, j) = 1d0/(i + 2*j); end do; end do
  call associate_names(a)
  print *, a(:7, ::97), sum(a)
  call select_dynamic(a(:, 2), total, last)
  print *, total, last, a(::97, 2)
  call print_namelist()
  call use_length_in_conditions(a(:, 3))
  call call_pointers(a(:, 4))
  call shift_through_aliases(a(:, 5))
  call test_if_present(a(:, 6))
  call pass_unallocated(a(:, 6))
  item%x = 5
  do i = 1, n; a(i, 7) = length(item) + size(a(:i, 1)); end do
  print *, a(::37, 3:7)
end program
