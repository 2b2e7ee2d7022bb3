C     Vector routines with increments, in the manner of the BLAS.
      SUBROUTINE AXPY(N, A, X, INCX, Y, INCY)
      DOUBLE PRECISION A, X(*), Y(*)
      IF (N .LE. 0) RETURN
      IX = 1
      IY = 1
      DO 10 I = 1, N
         Y(IY) = Y(IY) + A*X(IX)
         IX = IX + INCX
         IY = IY + INCY
   10 CONTINUE
      END

      DOUBLE PRECISION FUNCTION DOT(N, X, INCX, Y, INCY)
      DOUBLE PRECISION X(*), Y(*)
      DOT = 0
      IF (N .LE. 0) RETURN
      DO 10 I = 0, N - 1
         DOT = DOT + X(1 + I*INCX)*Y(1 + I*INCY)
   10 CONTINUE
      END
