! Prices a book of American puts on binomial trees.
! Usage: option_book [options] [levels]
program option_book
  implicit none
  integer :: options = 1500, levels = 1000, i
  real(8), allocatable :: strike(:), volatility(:), price(:)
  character(32) :: arg

  call get_command_argument(1, arg)
  if (arg /= '') read (arg, *) options
  call get_command_argument(2, arg)
  if (arg /= '') read (arg, *) levels
  allocate (strike(options), volatility(options), price(options))
  do i = 1, options
    strike(i) = 80 + mod(7*i, 41)
    volatility(i) = 0.15d0 + 0.01d0*mod(i, 23)
  end do
  do i = 1, options
    price(i) = american_put(100d0, strike(i), 0.04d0, volatility(i), levels)
  end do
  print '(a, es16.8)', 'value of the book ', sum(price)

contains

  real(8) function american_put(spot, strike, rate, volatility, n)
    real(8), intent(in) :: spot, strike, rate, volatility
    integer, intent(in) :: n
    real(8) :: worth(0:n), stock(0:n), up, chance, discount
    integer :: level, j

    up = exp(volatility*sqrt(1d0/n))
    discount = exp(-rate/n)
    chance = (1/discount - 1/up)/(up - 1/up)
    do j = 0, n
      stock(j) = spot*up**(2*j - n)
      worth(j) = max(strike - stock(j), 0d0)
    end do
    do level = n - 1, 0, -1
      do j = 0, level
        stock(j) = stock(j)*up
        worth(j) = max(discount*(chance*worth(j + 1) + (1 - chance)*worth(j)), strike - stock(j))
      end do
    end do
    american_put = worth(0)
  end function
end program
