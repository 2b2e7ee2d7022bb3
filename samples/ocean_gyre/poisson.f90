! Jacobi sweeps for laplacian(psi) = zeta. Only the steady state is wanted, so a few sweeps from
! the last step's psi will do.
module poisson
  use basin
  implicit none
  private
  public :: relax_streamfunction
  integer, parameter :: sweeps = 30
  real(dp), allocatable :: update(:,:)
contains
  subroutine relax_streamfunction(change)
    real(dp), intent(out) :: change
    integer :: i, j, sweep
    if (.not. allocated(update)) allocate(update(nx,ny))
    do sweep = 1, sweeps
      do j = 1, ny
        do i = 1, nx
          update(i,j) = 0.25_dp * (psi(i+1,j) + psi(i-1,j) + psi(i,j+1) + psi(i,j-1) &
                                   - h**2 * zeta(i,j))
        end do
      end do
      change = 0.0_dp
      do j = 1, ny
        do i = 1, nx
          change = max(change, abs(update(i,j) - psi(i,j)))
          psi(i,j) = update(i,j)
        end do
      end do
    end do
  end subroutine relax_streamfunction
end module poisson
