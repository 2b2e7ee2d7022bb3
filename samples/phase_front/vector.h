/* The result comes first, and may be one of the operands. */
void vec_sum(int n, double *z, const double *x, const double *y);
void vec_product(int n, double *z, const double *x, const double *y);
void vec_combine(int n, double *z, double a, const double *x, double b, const double *y);
double vec_mean(int n, const double *x);
