! Warm-up of the composite wall between the two streams of a cross-flow heat exchanger, by
! alternating-direction implicit steps, with the wall's temperature projected on cosine modes.
! Style: SELECT CASE, DO CONCURRENT, MATMUL and DOT_PRODUCT, tridiagonal sweeps on array sections.
! Usage: heat_exchanger [cells per side] [steps]
module exchanger
  implicit none
  integer, parameter :: dp = kind(1.0d0)
  integer, parameter :: steel = 1, copper = 2, fouled = 3
  real(dp), parameter :: hot_inlet = 90.0_dp, cold_inlet = 15.0_dp
contains
  ! The diffusivity of each cell, and the rate at which it trades heat with either stream.
  subroutine properties(material, wall, alpha, film)
    integer, intent(in) :: material(:,:)
    real(dp), intent(in) :: wall(:,:)
    real(dp), intent(out) :: alpha(:,:), film(:,:)
    integer :: i, j
    do j = 1, size(wall, 2)
      do i = 1, size(wall, 1)
        select case (material(i,j))
        case (steel)
          alpha(i,j) = 4.0e-6_dp * (1.0_dp + 1.0e-3_dp * wall(i,j))
          film(i,j) = 0.20_dp
        case (copper)
          alpha(i,j) = 1.1e-4_dp * (1.0_dp - 2.0e-4_dp * wall(i,j))
          film(i,j) = 0.25_dp
        case default
          alpha(i,j) = 3.0e-6_dp
          film(i,j) = 0.05_dp
        end select
      end do
    end do
  end subroutine properties

  ! The hot stream runs along x and the cold one along y. Both follow the wall without delay.
  subroutine march_streams(wall, film, transit, hot, cold)
    real(dp), intent(in) :: wall(:,:), film(:,:), transit
    real(dp), intent(out) :: hot(0:,:), cold(:,0:)
    real(dp) :: ntu
    integer :: i, j
    hot(0,:) = hot_inlet
    cold(:,0) = cold_inlet
    do j = 1, size(wall, 2)
      do i = 1, size(wall, 1)
        ntu = transit * film(i,j)
        hot(i,j) = (hot(i-1,j) + ntu * wall(i,j)) / (1.0_dp + ntu)
        cold(i,j) = (cold(i,j-1) + ntu * wall(i,j)) / (1.0_dp + ntu)
      end do
    end do
  end subroutine march_streams

  ! Implicit conduction along one line with insulated ends, by the Thomas algorithm.
  pure subroutine conduct(t, alpha, r)
    real(dp), intent(inout) :: t(:)
    real(dp), intent(in) :: alpha(:), r
    real(dp) :: face(0:size(t)), upper(size(t)), pivot
    integer :: n, k
    n = size(t)
    face(0) = 0.0_dp
    face(1:n-1) = 2 * r * alpha(:n-1) * alpha(2:) / (alpha(:n-1) + alpha(2:))
    face(n) = 0.0_dp
    upper(1) = face(1) / (1.0_dp + face(1))
    t(1) = t(1) / (1.0_dp + face(1))
    do k = 2, n
      pivot = 1.0_dp + face(k) + face(k-1) * (1.0_dp - upper(k-1))
      upper(k) = face(k) / pivot
      t(k) = (t(k) + face(k-1) * t(k-1)) / pivot
    end do
    do k = n - 1, 1, -1
      t(k) = t(k) + upper(k) * t(k+1)
    end do
  end subroutine conduct
end module exchanger

program heat_exchanger
  use, intrinsic :: iso_fortran_env, only: error_unit
  use exchanger
  implicit none
  integer, parameter :: nmodes = 8
  real(dp), parameter :: pi = 3.14159265358979323846_dp
  real(dp), parameter :: side = 0.4_dp, dt = 0.05_dp, residence = 6.0_dp
  real(dp), allocatable :: wall(:,:), alpha(:,:), film(:,:), hot(:,:), cold(:,:), modes(:,:)
  integer, allocatable :: material(:,:)
  real(dp) :: spectrum(nmodes,nmodes), r, recovered, unevenness
  integer :: n = 500, steps = 180, step, status, i, j
  character(len=32) :: arg

  status = 0
  if (command_argument_count() >= 1) then
    call get_command_argument(1, arg)
    read (arg, '(i32)', iostat=status) n
  end if
  if (command_argument_count() >= 2 .and. status == 0) then
    call get_command_argument(2, arg)
    read (arg, '(i32)', iostat=status) steps
  end if
  if (status /= 0 .or. n < 8 .or. steps < 1) then
    write (error_unit, '(a)') 'usage: heat_exchanger [cells per side >= 8] [steps >= 1]'
    stop 2
  end if

  allocate(wall(n,n), alpha(n,n), film(n,n), hot(0:n,n), cold(n,0:n), material(n,n))
  allocate(modes(n,nmodes))
  material = steel
  material(n/2:,:n/3) = fouled
  do concurrent (j = 1:n, mod(16 * j / n, 4) == 1)
    material(:,j) = copper
  end do
  do concurrent (j = 1:nmodes, i = 1:n)
    modes(i,j) = cos(pi * (j - 1) * (i - 0.5_dp) / n) / n
  end do
  wall = 20.0_dp
  r = dt / (side / n)**2

  recovered = 0.0_dp
  unevenness = 0.0_dp
  do step = 1, steps
    call properties(material, wall, alpha, film)
    call march_streams(wall, film, residence / n, hot, cold)
    do concurrent (j = 1:n, i = 1:n)
      wall(i,j) = wall(i,j) + dt * film(i,j) * (hot(i,j) + cold(i,j) - 2 * wall(i,j))
    end do
    do concurrent (j = 1:n)
      call conduct(wall(:,j), alpha(:,j), r)
    end do
    do concurrent (i = 1:n)
      call conduct(wall(i,:), alpha(i,:), r)
    end do
    spectrum = matmul(transpose(modes), matmul(wall, modes))
    unevenness = max(unevenness, sqrt(sum(spectrum(2:,:)**2) + sum(spectrum(1,2:)**2)))
    recovered = recovered + dt * dot_product(modes(:,1), cold(:,n) - cold_inlet)
  end do

  print '(a, es20.12)', 'hot outlet        ', sum(hot(n,:)) / n
  print '(a, es20.12)', 'cold outlet       ', sum(cold(:,n)) / n
  print '(a, es20.12)', 'mean wall         ', spectrum(1,1)
  print '(a, es20.12)', 'largest unevenness', unevenness
  print '(a, es20.12)', 'heat recovered    ', recovered
end program heat_exchanger
