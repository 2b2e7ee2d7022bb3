! The grid, the constants and the fields. Lengths are in basin widths, and beta is 1.
module basin
  implicit none
  integer, parameter :: dp = kind(1.0d0)
  real(dp), parameter :: pi = 3.14159265358979323846_dp
  real(dp), parameter :: rossby = 1.0e-3_dp, drag = 0.08_dp, viscosity = 2.0e-5_dp
  integer :: nx, ny
  real(dp) :: h, dt
  real(dp), allocatable :: psi(:,:), zeta(:,:), tendency(:,:), wind_curl(:)
contains
  subroutine init_basin(n)
    integer, intent(in) :: n
    integer :: j
    nx = n
    ny = n
    h = 1.0_dp / (n + 1)
    dt = min(0.1_dp, 0.2_dp * h**2 / viscosity)
    ! The coast has free slip, so psi and zeta stay zero on it.
    allocate(psi(0:nx+1,0:ny+1), zeta(0:nx+1,0:ny+1), tendency(nx,ny), wind_curl(ny))
    psi = 0.0_dp
    zeta = 0.0_dp
    do j = 1, ny
      wind_curl(j) = -sin(2 * pi * j * h) * (1.2_dp - 0.4_dp * j * h)
    end do
  end subroutine init_basin
end module basin
