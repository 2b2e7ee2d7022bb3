! Spin-up of a wind-driven double gyre in a square ocean, by the barotropic vorticity equation.
! Style: several files, allocatable arrays and grid sizes in modules, a Jacobi Poisson solver.
! Usage: ocean_gyre [points per side] [steps]
program ocean_gyre
  use, intrinsic :: iso_fortran_env, only: error_unit
  use basin
  use dynamics
  use poisson
  implicit none
  integer :: n = 400, steps = 340, step, status
  real(dp) :: change, total_change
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
    write (error_unit, '(a)') 'usage: ocean_gyre [points per side >= 8] [steps >= 1]'
    stop 2
  end if

  call init_basin(n)
  total_change = 0.0_dp
  do step = 1, steps
    call step_vorticity()
    call relax_streamfunction(change)
    total_change = total_change + change
  end do

  print '(a, es20.12)', 'subtropical transport', maxval(psi)
  print '(a, es20.12)', 'subpolar transport   ', minval(psi)
  print '(a, es20.12)', 'kinetic energy       ', -0.5_dp * h**2 * sum(psi * zeta)
  print '(a, es20.12)', 'enstrophy            ', 0.5_dp * h**2 * sum(zeta**2)
  print '(a, es20.12)', 'summed change        ', total_change
end program ocean_gyre
