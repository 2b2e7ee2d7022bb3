! The baseline's MAX propagates a NaN term. If generated code drops it, a Jacobi solver that diverges
! reports convergence.
program main
  implicit none
  integer, parameter :: n = 200, iteration_limit = 3000
  real(8), parameter :: relaxation = 2.5d0
  real(8), allocatable :: u(:,:), v(:,:)
  real(8) :: residual
  integer :: i, j, iteration
  allocate (u(n,n), source=0d0)
  u(:,1) = 1
  v = u
  do iteration = 1, iteration_limit
    residual = 0
    do j = 2, n - 1
      do i = 2, n - 1
        v(i,j) = u(i,j) + relaxation*(0.25d0*(u(i-1,j) + u(i+1,j) + u(i,j-1) + u(i,j+1)) - u(i,j))
        residual = max(abs(v(i,j) - u(i,j)), residual)
      end do
    end do
    u = v
    if (residual < 1d-8) exit
  end do
  if (iteration <= iteration_limit) then
    print '(a,es10.3)', 'converged, residual', residual
  else
    print '(a,es10.3)', 'NOT converged, residual', residual
  end if
end program
