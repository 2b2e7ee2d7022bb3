enum { MAX_KNOTS = 256 };

/* Fits a natural cubic spline, which stays the current one until the next call. */
void spline_fit(int n, const double *x, const double *y);
double spline_integral(int n, const double *y);
