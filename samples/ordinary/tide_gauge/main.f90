! A long record of sea level: a low-pass filter, its autocorrelation, and a spectrum from that.
! Usage: tide_gauge [samples] [lags]
module series
  implicit none
contains
  subroutine smooth(x, taps, y)
    real(8), intent(in) :: x(:), taps(:)
    real(8), intent(out) :: y(:)
    integer :: i, k
    do i = 1, size(y)
      y(i) = 0
      do k = 1, size(taps)
        y(i) = y(i) + taps(k)*x(i + k - 1)
      end do
    end do
  end subroutine

  function autocorrelation(x, lags) result(r)
    real(8), intent(in) :: x(:)
    integer, intent(in) :: lags
    real(8) :: r(0:lags)
    integer :: lag, n
    n = size(x)
    do lag = 0, lags
      r(lag) = dot_product(x(:n - lag), x(1 + lag:))/n
    end do
  end function
end module

program tide_gauge
  use series
  implicit none
  integer, parameter :: width = 401
  real(8), parameter :: pi = 3.141592653589793d0
  integer :: n = 400000, lags = 3000, i, f
  real(8), allocatable :: level(:), calm(:), r(:), power(:)
  real(8) :: taps(width)
  character(32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) n
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) lags
  allocate (level(n + width), calm(n), r(0:lags), power(0:lags))
  level = [(sin(i/77d0) + 0.4d0*sin(i/151d0) + mod(i*37, 101)/200d0, i=1, n + width)]
  taps = [(1 - cos(2*pi*i/(width + 1)), i=1, width)]
  call smooth(level, taps/sum(taps), calm)
  calm = calm - sum(calm)/n
  r = autocorrelation(calm, lags)
  do f = 0, lags
    power(f) = r(0)
    do i = 1, lags
      power(f) = power(f) + r(i)*(1 + cos(pi*i/lags))*cos(pi*f*i/lags)
    end do
  end do
  print '(a, i6, es16.7)', 'strongest line ', maxloc(power), maxval(power)
end program
