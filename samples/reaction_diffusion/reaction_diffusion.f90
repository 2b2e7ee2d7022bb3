! Bacterial colonies that spread over a periodic dish, eat its nutrient and die in a drugged zone.
! Style: array syntax, with sections, CSHIFT, WHERE, SUM, MAXVAL and an elemental function.
! Usage: reaction_diffusion [points per side] [steps]
module kinetics
  implicit none
  integer, parameter :: dp = kind(1.0d0)
  real(dp), parameter :: max_growth = 0.6_dp, half_saturation = 0.3_dp, yield = 0.5_dp
  real(dp), parameter :: death = 0.02_dp, kill = 0.4_dp, lethal_dose = 0.5_dp
  real(dp), parameter :: motility = 0.8_dp, diffusivity = 4.0_dp  ! The grid spacing is 1.
contains
  ! Monod's law, slowed by crowding.
  elemental function growth_rate(cells, food) result(rate)
    real(dp), intent(in) :: cells, food
    real(dp) :: rate
    rate = max_growth * food / ((half_saturation + food) * (1.0_dp + cells))
  end function growth_rate

  ! The net inflow of cells, which swim faster where there is food.
  subroutine swim(cells, food, flux, inflow)
    real(dp), intent(in) :: cells(:,:), food(:,:)
    real(dp), intent(out) :: flux(:,:), inflow(:,:)
    integer :: axis
    inflow = 0.0_dp
    do axis = 1, 2
      flux = motility * (0.5_dp + food) * (cshift(cells, 1, dim=axis) - cells)
      inflow = inflow + flux - cshift(flux, -1, dim=axis)
    end do
  end subroutine swim
end module kinetics

program reaction_diffusion
  use, intrinsic :: iso_fortran_env, only: error_unit
  use kinetics
  implicit none
  real(dp), parameter :: pi = 3.14159265358979323846_dp
  real(dp), parameter :: dt = 0.05_dp
  real(dp), allocatable, dimension(:,:) :: cells, food, drug, births, deaths, flux, inflow, x, y
  real(dp) :: born, peak
  integer :: n = 500, steps = 600, step, status, i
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
    write (error_unit, '(a)') 'usage: reaction_diffusion [points per side >= 8] [steps >= 1]'
    stop 2
  end if

  allocate(cells(n,n), drug(n,n), births(n,n), deaths(n,n), flux(n,n), inflow(n,n))
  allocate(x(n,n), y(n,n))
  allocate(food(0:n+1,0:n+1), source=0.0_dp)
  x = spread([(real(i, dp) / n, i = 1, n)], dim=2, ncopies=n)
  y = transpose(x)
  cells = 1.0e-4_dp + 0.5_dp * (sin(3 * pi * x) * sin(5 * pi * y))**8
  food(1:n,1:n) = 1.0_dp + 0.4_dp * cos(2 * pi * x) * sin(4 * pi * y)
  drug = exp(-20.0_dp * ((x - 0.6_dp)**2 + (y - 0.45_dp)**2))

  born = 0.0_dp
  peak = 0.0_dp
  do step = 1, steps
    births = growth_rate(cells, food(1:n,1:n)) * cells
    where (drug > lethal_dose)
      deaths = (death + kill * (drug - lethal_dose)) * cells
    elsewhere
      deaths = death * cells
    end where
    call swim(cells, food(1:n,1:n), flux, inflow)
    cells = cells + dt * (inflow + births - deaths)

    ! The nutrient has a periodic halo, and is fed through one strip of the dish.
    food(0,1:n) = food(n,1:n)
    food(n+1,1:n) = food(1,1:n)
    food(:,0) = food(:,n)
    food(:,n+1) = food(:,1)
    food(1:n,1:n) = food(1:n,1:n) - dt * births / yield + dt * diffusivity &
        * (food(0:n-1,1:n) + food(2:n+1,1:n) + food(1:n,0:n-1) + food(1:n,2:n+1) &
           - 4.0_dp * food(1:n,1:n))
    food(1:n,1:n/8) = food(1:n,1:n/8) + 0.1_dp * dt * (1.0_dp - food(1:n,1:n/8))

    born = born + dt * sum(births) / size(births)
    peak = max(peak, maxval(cells))
  end do

  print '(a, es20.12)', 'mean density     ', sum(cells) / size(cells)
  print '(a, es20.12)', 'mean nutrient    ', sum(food(1:n,1:n)) / size(cells)
  print '(a, es20.12)', 'share in the drug', sum(cells, mask=drug > lethal_dose) / sum(cells)
  print '(a, es20.12)', 'densest row      ', maxval(sum(cells, dim=1)) / n
  print '(a, es20.12)', 'peak density     ', peak
  print '(a, es20.12)', 'total births     ', born
end program reaction_diffusion
