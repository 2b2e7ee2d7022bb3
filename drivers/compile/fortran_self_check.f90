! A gfortran whose version has not been tested must show this file as the lifter expects. Each
! comment that begins with "!>" is a line that `summarize_scopes` must give.
module layouts
  implicit none
  type point
    real(8) :: x = 1.5d0
    integer :: tags(2) = [3, 4]
  end type
  !> layouts:point (UNKNOWN 0) DERIVED (x (REAL 8) ()) (tags (INTEGER 4) DIMENSION (1 [0] AS_EXPLICIT 1 2 ))
  type field
    real, allocatable :: cells(:, :)
    real, pointer :: edge(:)
  contains
    final :: release
  end type
  !> layouts:field (UNKNOWN 0) ALLOC-COMP DERIVED (cells (REAL 4) ALLOCATABLE DIMENSION (2 [0] AS_DEFERRED () () () () )) (edge (REAL 4) POINTER DIMENSION (1 [0] AS_DEFERRED () () )) FINAL release
contains
  subroutine release(item)
    type(field), intent(inout) :: item
  end subroutine

  function make_point(x) result(created)
    real(8), value :: x
    type(point) :: created
    !> make_point:x (REAL 8) DUMMY VALUE
    !> make_point:created (DERIVED point) RESULT point(1.5000000000000000e0_8 , (/ 3 , 4 /))
    created%x = -x
    !> 0 ASSIGN make_point:created % x (U- make_point:x)
  end function

  subroutine sweep(n, a, b, origin, anything, scale)
    integer, intent(in) :: n
    real(8), intent(inout) :: a(0:n, *)
    real(8), target, contiguous :: b(:)
    type(point), intent(out) :: origin
    class(*) :: anything
    real, optional :: scale
    !> sweep:a (REAL 8) DUMMY (2 [0] AS_ASSUMED_SIZE 0 sweep:n 1 () )
    !> sweep:b (REAL 8) CONTIGUOUS DUMMY TARGET (1 [0] AS_ASSUMED_SHAPE 1 () )
    !> sweep:origin (DERIVED point) DUMMY DUMMY(OUT) point(1.5000000000000000e0_8 , (/ 3 , 4 /))
    !> sweep:scale (REAL 4) DUMMY OPTIONAL
    type(field) :: local
    integer, save :: calls
    integer, volatile :: flag
    real :: left, right, shared
    integer :: i
    equivalence (left, right)
    common /block/ shared
    !> sweep:local (DERIVED field) field(NULL() , ())
    !> sweep:calls (INTEGER 4) EXPLICIT-SAVE
    !> sweep:flag (INTEGER 4) VOLATILE
    !> sweep:shared (REAL 4) IN-COMMON
    !> sweep Equivalence: sweep:left, sweep:right
    i = storage_size(local)
    !> 0 ASSIGN sweep:i 1216
    do i = n, 1, -2
      !> 0 DO sweep:i=sweep:n 1 -2
      if (a(i, 1) < 0) then
        !> 1 IF (< sweep:a(sweep:i , 1) 0_8)
        cycle
        !> 2 CYCLE
      else if (present(scale)) then
        a(i, 2) = (a(i - 1, 1) - 0.1d0)/scale
        !> 1 ELSE IF _gfortran_present[[((sweep:scale))]]
        !> 2 ASSIGN sweep:a(sweep:i , 2) (/ (parens (- sweep:a((- sweep:i 1) , 1) 1.0000000000000001e-1_8)) __convert_r4_r8[[((sweep:scale))]])
      end if
    end do
    where (b > 1) b = sqrt(b(n:1:-1))
    !> 0 WHERE (> sweep:b(FULL) 1.0000000000000000e0_8)
    !> 0 ASSIGN sweep:b(FULL) __sqrt_r8[[((sweep:b(sweep:n:1_8:-1_8)))]]
    select case (n)
    case (:2)
      call release(local)
      !> 0 CASE (() 2)
      !> 0 CALL release ((sweep:local))
    end select
    associate (first => b(1))
      first = real(n, 8)**2
      !> 0 ASSOCIATE first = sweep:b(1)
      !> 0 ASSIGN block@1:first (** __real_8_i4[[((sweep:n) (8))]] 2)
    end associate
    select type (anything)
    type is (integer)
      calls = n
      !> 0 ASSIGN sweep:calls sweep:n
    end select
  end subroutine
end module
