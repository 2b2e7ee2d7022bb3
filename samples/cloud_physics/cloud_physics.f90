! Warm rain in independent columns of rising air, with Kessler's microphysics.
! Style: a loop over columns calls a module routine with automatic work arrays, branches, exp
! and **, and a vertical sedimentation sweep.
! Usage: cloud_physics [columns] [steps]
module warm_rain
  implicit none
  integer, parameter :: dp = kind(1.0d0)
  real(dp), parameter :: latent = 2.5e6_dp, cp = 1004.0_dp, r_dry = 287.0_dp
  real(dp), parameter :: autoconversion = 1.0e-3_dp, threshold = 5.0e-4_dp, accretion = 2.2_dp
contains
  ! The mixing ratio at saturation, by Tetens's formula.
  pure function saturation(t, p) result(qs)
    real(dp), intent(in) :: t, p
    real(dp) :: qs
    qs = 380.0_dp / p * exp(17.27_dp * (t - 273.0_dp) / (t - 36.0_dp))
  end function saturation

  subroutine kessler(nz, dt, dz, p, t, qv, qc, qr, rain)
    integer, intent(in) :: nz
    real(dp), intent(in) :: dt, dz, p(nz)
    real(dp), intent(inout) :: t(nz), qv(nz), qc(nz), qr(nz), rain
    real(dp) :: rho(nz), fall(nz), qs(nz)
    real(dp) :: formed, condensed, evaporated, excess, flux
    integer :: k

    do k = 1, nz
      rho(k) = p(k) / (r_dry * t(k))
      qs(k) = saturation(t(k), p(k))
      if (qr(k) > 1.0e-12_dp) then
        fall(k) = 36.34_dp * (1.0e-3_dp * rho(k) * qr(k))**0.1364_dp * sqrt(rho(1) / rho(k))
      else
        fall(k) = 0.0_dp
      end if
    end do

    ! Implicit upwind sedimentation, from the top down.
    flux = 0.0_dp
    do k = nz, 1, -1
      qr(k) = (qr(k) + dt * flux / (rho(k) * dz)) / (1.0_dp + dt * fall(k) / dz)
      flux = rho(k) * fall(k) * qr(k)
    end do
    rain = rain + dt * flux

    do k = 1, nz
      formed = 0.0_dp
      if (qc(k) > threshold) formed = dt * autoconversion * (qc(k) - threshold)
      if (qc(k) > 0.0_dp .and. qr(k) > 0.0_dp) then
        formed = min(qc(k), formed + dt * accretion * qc(k) * qr(k)**0.875_dp)
      end if
      qc(k) = qc(k) - formed
      qr(k) = qr(k) + formed

      excess = (qv(k) - qs(k)) / (1.0_dp + qs(k) * 4093.0_dp * latent / (cp * (t(k) - 36.0_dp)**2))
      condensed = max(excess, -qc(k))
      evaporated = 0.0_dp
      if (excess < -qc(k) .and. qr(k) > 0.0_dp) then
        evaporated = dt * 2.0e-4_dp * (1.0_dp - qv(k) / qs(k)) * (rho(k) * qr(k))**0.525_dp
        evaporated = min(evaporated, qr(k), condensed - excess)
      end if
      t(k) = t(k) + latent / cp * (condensed - evaporated)
      qv(k) = qv(k) - condensed + evaporated
      qc(k) = qc(k) + condensed
      qr(k) = qr(k) - evaporated
    end do
  end subroutine kessler
end module warm_rain

program cloud_physics
  use, intrinsic :: iso_fortran_env, only: error_unit
  use warm_rain
  implicit none
  integer, parameter :: nz = 60
  real(dp), parameter :: pi = 3.14159265358979323846_dp, dt = 10.0_dp, dz = 100.0_dp
  real(dp), allocatable :: t(:,:), qv(:,:), qc(:,:), qr(:,:), rain(:), lift(:)
  real(dp) :: z(nz), p(nz), t_ref(nz), qv_ref(nz), layer(nz), x
  integer :: ncol = 2400, steps = 200, step, status, i, k
  character(len=32) :: arg

  status = 0
  if (command_argument_count() >= 1) then
    call get_command_argument(1, arg)
    read (arg, '(i32)', iostat=status) ncol
  end if
  if (command_argument_count() >= 2 .and. status == 0) then
    call get_command_argument(2, arg)
    read (arg, '(i32)', iostat=status) steps
  end if
  if (status /= 0 .or. ncol < 8 .or. steps < 1) then
    write (error_unit, '(a)') 'usage: cloud_physics [columns >= 8] [steps >= 1]'
    stop 2
  end if

  do k = 1, nz
    z(k) = (k - 0.5_dp) * dz
    t_ref(k) = 300.0_dp - 6.5e-3_dp * z(k)
    p(k) = 1.0e5_dp * (t_ref(k) / 300.0_dp)**5.26_dp
    layer(k) = exp(-((z(k) - 3000.0_dp) / 1500.0_dp)**2)
    qv_ref(k) = (0.75_dp + 0.24_dp * layer(k)) * saturation(t_ref(k), p(k))
  end do
  allocate(t(nz,ncol), qv(nz,ncol), qc(nz,ncol), qr(nz,ncol), rain(ncol), lift(ncol))
  do i = 1, ncol
    x = (i - 0.5_dp) / ncol
    lift(i) = 0.6_dp + 0.9_dp * sin(6 * pi * x)
    t(:,i) = t_ref + 0.5_dp * cos(10 * pi * x)
    qv(:,i) = qv_ref
    qc(:,i) = 1.0e-3_dp * x * layer
    qr(:,i) = 2.0e-4_dp * (1.0_dp - x) * layer
  end do
  rain = 0.0_dp

  do step = 1, steps
    do i = 1, ncol
      call force_column(lift(i), t(:,i), qv(:,i))
      call kessler(nz, dt, dz, p, t(:,i), qv(:,i), qc(:,i), qr(:,i), rain(i))
    end do
  end do

  print '(a, es20.12)', 'mean rainfall   ', sum(rain) / ncol
  print '(a, es20.12)', 'largest rainfall', maxval(rain)
  print '(a, es20.12)', 'mean cloud water', sum(qc) / size(qc)
  print '(a, es20.12)', 'mean rain water ', sum(qr) / size(qr)
  print '(a, es20.12)', 'mean temperature', sum(t) / size(t)
contains
  ! Ascent cools the column, and the surroundings pull it back to the reference profile.
  subroutine force_column(w, temperature, vapour)
    real(dp), intent(in) :: w
    real(dp), intent(inout) :: temperature(nz), vapour(nz)
    real(dp), parameter :: tau = 1800.0_dp, lapse = 3.3e-3_dp
    temperature = temperature + dt * ((t_ref - temperature) / tau - lapse * w * layer)
    vapour = vapour + dt * (qv_ref - vapour) / tau
  end subroutine force_column
end program cloud_physics
