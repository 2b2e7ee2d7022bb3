! Copies an m by n block of a matrix.
subroutine copy_block(m, n, from, to, ld)
  implicit none
  integer :: m, n, ld, i, j
  double precision :: from(ld, *), to(ld, *)

  if (m <= 0 .or. n <= 0) return
  do j = 1, n
    do i = 1, m
      to(i, j) = from(i, j)
    end do
  end do
end subroutine
