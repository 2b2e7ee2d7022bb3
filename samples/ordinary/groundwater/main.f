C     Steady groundwater flow towards a well, by over-relaxation.
C     Usage: groundwater [points per side] [most sweeps]
      PROGRAM WATER
      IMPLICIT DOUBLE PRECISION (A-H, O-Z)
      PARAMETER (MX = 1001)
      COMMON /FIELD/ H(MX,MX), T(MX,MX), Q(MX,MX)
      CHARACTER*32 ARG
      N = 500
      LIMIT = 700
      CALL GET_COMMAND_ARGUMENT(1, ARG)
      IF (ARG .NE. ' ') READ (ARG, *) N
      CALL GET_COMMAND_ARGUMENT(2, ARG)
      IF (ARG .NE. ' ') READ (ARG, *) LIMIT
      N = MIN(N, MX)
      DO 10 J = 1, N
         DO 11 I = 1, N
            H(I,J) = 20D0 + 5D0*I/N
            T(I,J) = 1D0 + 0.1D0*MOD(I/9 + 3*(J/7), 8)
            Q(I,J) = 0D0
   11    CONTINUE
   10 CONTINUE
      Q(N/2,N/3) = -4D0
      DO 20 ITER = 1, LIMIT
         CALL RELAX(N, 1.9D0, CHANGE)
         IF (CHANGE .LT. 1D-9) GO TO 30
   20 CONTINUE
   30 WRITE (*, '(A, 2ES16.7)') 'head, change', H(N/2,N/3), CHANGE
      END

      SUBROUTINE RELAX(N, OMEGA, CHANGE)
      IMPLICIT DOUBLE PRECISION (A-H, O-Z)
      PARAMETER (MX = 1001)
      COMMON /FIELD/ H(MX,MX), T(MX,MX), Q(MX,MX)
      CHANGE = 0D0
      DO 20 J = 2, N - 1
         DO 10 I = 2, N - 1
            TW = T(I-1,J) + T(I,J)
            TE = T(I+1,J) + T(I,J)
            TS = T(I,J-1) + T(I,J)
            TN = T(I,J+1) + T(I,J)
            D = (TW*H(I-1,J) + TE*H(I+1,J) + TS*H(I,J-1) + TN*H(I,J+1)
     &           + Q(I,J))/(TW + TE + TS + TN) - H(I,J)
            H(I,J) = H(I,J) + OMEGA*D
            CHANGE = MAX(CHANGE, ABS(D))
   10    CONTINUE
   20 CONTINUE
      END
