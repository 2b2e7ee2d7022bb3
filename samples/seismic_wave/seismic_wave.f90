! Acoustic waves from a buried shot in layered rock with a salt dome, to eighth order in space.
! Style: a 3-D stencil in a time loop, assumed-shape dummies, lower bounds other than 1.
! Usage: seismic_wave [points per side] [steps]
module acoustics
  implicit none
  integer, parameter :: dp = kind(1.0d0), halo = 4
  real(dp), parameter :: pi = 3.14159265358979323846_dp
  real(dp), parameter :: h = 10.0_dp, dt = 9.0e-4_dp, frequency = 25.0_dp
  real(dp), parameter :: c(0:halo) = &
      [-205.0_dp / 72, 8.0_dp / 5, -1.0_dp / 5, 8.0_dp / 315, -1.0_dp / 560]
contains
  subroutine build_model(velocity, sponge)
    real(dp), intent(out) :: velocity(:,:,:), sponge(:)
    real(dp) :: x, y, z
    integer :: n, width, i, j, k
    n = size(sponge)
    do k = 1, n
      do j = 1, n
        do i = 1, n
          x = real(i, dp) / n
          y = real(j, dp) / n
          z = real(k, dp) / n
          velocity(i,j,k) = 2000.0_dp + 1200.0_dp * z + 300.0_dp * tanh(40 * (z - 0.3_dp - x / 9))
          if ((x - 0.6_dp)**2 + (y - 0.5_dp)**2 + (z - 0.7_dp)**2 < 0.0437_dp) then
            velocity(i,j,k) = 4400.0_dp
          end if
        end do
      end do
    end do
    width = n / 6
    do i = 1, n
      sponge(i) = 0.08_dp * (real(max(0, width + 1 - i, i - n + width), dp) / width)**2
    end do
  end subroutine build_model

  ! Overwrite the field of the last step with that of the next.
  subroutine propagate(p, other, velocity, sponge)
    real(dp), intent(in) :: p(1-halo:,1-halo:,1-halo:), velocity(:,:,:), sponge(:)
    real(dp), intent(inout) :: other(1-halo:,1-halo:,1-halo:)
    real(dp) :: lap, damping
    integer :: i, j, k, m
    do k = 1, size(velocity, 3)
      do j = 1, size(velocity, 2)
        do i = 1, size(velocity, 1)
          lap = 3 * c(0) * p(i,j,k)
          do m = 1, halo
            lap = lap + c(m) * (p(i-m,j,k) + p(i+m,j,k) + p(i,j-m,k) + p(i,j+m,k) &
                                + p(i,j,k-m) + p(i,j,k+m))
          end do
          damping = sponge(i) + sponge(j) + sponge(k)
          other(i,j,k) = (2 * p(i,j,k) - (1 - damping) * other(i,j,k) &
                          + (velocity(i,j,k) * dt / h)**2 * lap) / (1 + damping)
        end do
      end do
    end do
  end subroutine propagate

  pure real(dp) function ricker(time)
    real(dp), intent(in) :: time
    real(dp) :: a
    a = (pi * (frequency * time - 1.0_dp))**2
    ricker = 0.0_dp
    if (a < 50.0_dp) ricker = (1.0_dp - 2.0_dp * a) * exp(-a)
  end function ricker
end module acoustics

program seismic_wave
  use, intrinsic :: iso_fortran_env, only: error_unit
  use acoustics
  implicit none
  real(dp), allocatable, dimension(:,:,:) :: p, other, spare, velocity
  real(dp), allocatable :: sponge(:), traces(:,:)
  integer :: n = 108, steps = 220, step, status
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
    write (error_unit, '(a)') 'usage: seismic_wave [points per side >= 8] [steps >= 1]'
    stop 2
  end if

  allocate(p(1-halo:n+halo,1-halo:n+halo,1-halo:n+halo), source=0.0_dp)
  allocate(other, source=p)
  allocate(velocity(n,n,n), sponge(n), traces(n,steps))
  call build_model(velocity, sponge)

  do step = 1, steps
    call propagate(p, other, velocity, sponge)
    other(n/2,n/2,n/3) = other(n/2,n/2,n/3) + ricker(step * dt)
    call move_alloc(p, spare)
    call move_alloc(other, p)
    call move_alloc(spare, other)
    traces(:,step) = p(1:n,n/2,n/4)
  end do

  print '(a, es20.12)', 'rms pressure   ', sqrt(sum(p(1:n,1:n,1:n)**2) / size(velocity))
  print '(a, es20.12)', 'peak pressure  ', maxval(abs(p))
  print '(a, es20.12)', 'recorded energy', dt * sum(traces**2)
  print '(a, es20.12)', 'recorded peak  ', maxval(abs(traces))
end program seismic_wave
