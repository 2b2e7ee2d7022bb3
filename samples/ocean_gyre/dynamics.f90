! One forward step of the vorticity equation, with Arakawa's Jacobian.
module dynamics
  use basin
  implicit none
contains
  subroutine step_vorticity()
    integer :: i, j
    real(dp) :: jpp, jpx, jxp, lap
    do j = 1, ny
      do i = 1, nx
        jpp = (psi(i+1,j) - psi(i-1,j)) * (zeta(i,j+1) - zeta(i,j-1)) &
            - (psi(i,j+1) - psi(i,j-1)) * (zeta(i+1,j) - zeta(i-1,j))
        jpx = psi(i+1,j) * (zeta(i+1,j+1) - zeta(i+1,j-1)) &
            - psi(i-1,j) * (zeta(i-1,j+1) - zeta(i-1,j-1)) &
            - psi(i,j+1) * (zeta(i+1,j+1) - zeta(i-1,j+1)) &
            + psi(i,j-1) * (zeta(i+1,j-1) - zeta(i-1,j-1))
        jxp = zeta(i,j+1) * (psi(i+1,j+1) - psi(i-1,j+1)) &
            - zeta(i,j-1) * (psi(i+1,j-1) - psi(i-1,j-1)) &
            - zeta(i+1,j) * (psi(i+1,j+1) - psi(i+1,j-1)) &
            + zeta(i-1,j) * (psi(i-1,j+1) - psi(i-1,j-1))
        lap = (zeta(i+1,j) + zeta(i-1,j) + zeta(i,j+1) + zeta(i,j-1) - 4 * zeta(i,j)) / h**2
        tendency(i,j) = wind_curl(j) - rossby * (jpp + jpx + jxp) / (12 * h**2) &
            - (psi(i+1,j) - psi(i-1,j)) / (2 * h) - drag * zeta(i,j) + viscosity * lap
      end do
    end do
    zeta(1:nx,1:ny) = zeta(1:nx,1:ny) + dt * tendency
  end subroutine step_vorticity
end module dynamics
