! One explicit step of the heat equation, inside the edge of an m by n block of a matrix.
subroutine sweep(m, n, old, new, ld)
  implicit none
  integer :: m, n, ld, i, j
  double precision :: old(ld, *), new(ld, *)
  double precision :: diffusion, loss, ambient
  common /plate/ diffusion, loss, ambient

  if (m < 3 .or. n < 3 .or. ld < m) then
    print *, 'sweep: bad sizes', m, n, ld
    stop 1
  end if
  do j = 2, n - 1
    do i = 2, m - 1
      new(i, j) = old(i, j) - loss*(old(i, j) - ambient) &
                  + diffusion*(old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1) - 4*old(i, j))
    end do
  end do
end subroutine
