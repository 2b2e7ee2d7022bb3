C     LOWEST NATURAL FREQUENCIES OF A SIMPLY SUPPORTED PLATE WITH AN
C     UNEVEN LOAD, BY THE RITZ METHOD AND SUBSPACE ITERATION.
C     STYLE: FORTRAN 77, COMMON, LABELLED DO, IMPLICIT TYPES, A(LDA,*).
C     USAGE: plate_vibration [SINE TERMS PER SIDE, 8 TO 48] [STEPS]
      PROGRAM PLATE
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      PARAMETER (MAXS=48, LDA=MAXS*MAXS, LDB=(MAXS+8)**2, NVEC=32)
      COMMON /GEOM/ PI, ASPECT, NS, NQ
      COMMON /WORK/ A(LDA,LDA), B(LDB,LDA), X(LDA,NVEC), Y(LDA,NVEC)
      DIMENSION EIG(NVEC)
      CHARACTER*32 ARG
C
      NS = 28
      NSTEP = 200
      IF (IARGC() .GE. 1) THEN
         CALL GETARG(1, ARG)
         READ (ARG, '(I32)', ERR=90) NS
      END IF
      IF (IARGC() .GE. 2) THEN
         CALL GETARG(2, ARG)
         READ (ARG, '(I32)', ERR=90) NSTEP
      END IF
      IF (NS .LT. 8 .OR. NS .GT. MAXS .OR. NSTEP .LT. 1) GO TO 90
      PI = 4.0D0*ATAN(1.0D0)
      ASPECT = 1.37D0
      NQ = NS + 8
      N = NS*NS
C
      CALL SHAPES(B, LDB)
      CALL GRAM(NQ*NQ, N, B, LDB, A, LDA)
      DO 20 J = 1, NVEC
         DO 10 I = 1, N
            X(I,J) = SIN(0.37D0*I*J + J)
   10    CONTINUE
   20 CONTINUE
      CALL ORTHO(N, NVEC, X, LDA)
C
      DO 50 ISTEP = 1, NSTEP
         CALL MXM(N, NVEC, A, LDA, X, LDA, Y, LDA)
         DO 40 J = 1, NVEC
            EIG(J) = DOT(N, X(1,J), Y(1,J))
            DO 30 I = 1, N
               X(I,J) = Y(I,J)
   30       CONTINUE
   40    CONTINUE
         CALL ORTHO(N, NVEC, X, LDA)
   50 CONTINUE
C
      TRACE = 0.0D0
      DO 60 J = 1, NVEC
         TRACE = TRACE + EIG(J)
   60 CONTINUE
      WRITE (*,100) (J, 1.0D0/SQRT(EIG(J)), J = 1, 4)
      WRITE (*,110) TRACE
      STOP
   90 WRITE (0,120) MAXS
      STOP 2
  100 FORMAT ('FREQUENCY', I2, 3X, ES20.12)
  110 FORMAT ('SUBSPACE TRACE', ES20.12)
  120 FORMAT ('usage: plate_vibration [terms, 8 to', I3,
     &        '] [steps >= 1]')
      END
C
C     THE SINE TERMS AT THE QUADRATURE POINTS, SCALED SO THAT THE
C     STIFFNESS MATRIX IS THE IDENTITY AND THE MASS MATRIX IS B'B.
      SUBROUTINE SHAPES(B, LDB)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      COMMON /GEOM/ PI, ASPECT, NS, NQ
      DIMENSION B(LDB,*)
      RHO(U,V) = 1.0D0 + 0.5D0*U
     &         + 4.0D0*EXP(-40.0D0*((U-0.3D0)**2 + (V-0.6D0)**2))
      H = 1.0D0/NQ
      DO 40 MY = 1, NS
         DO 30 MX = 1, NS
            K = MX + (MY-1)*NS
            WAVE = PI**2*(MX**2 + (MY/ASPECT)**2)
            DO 20 J = 1, NQ
               Y = (J-0.5D0)*H
               DO 10 I = 1, NQ
                  X = (I-0.5D0)*H
                  B(I+(J-1)*NQ,K) = 2.0D0*H*SQRT(RHO(X,Y))/WAVE
     &                              *SIN(MX*PI*X)*SIN(MY*PI*Y)
   10          CONTINUE
   20       CONTINUE
   30    CONTINUE
   40 CONTINUE
      END
C
C     A = B'B, WHERE B IS M BY N.
      SUBROUTINE GRAM(M, N, B, LDB, A, LDA)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION A(LDA,*), B(LDB,*)
      DO 30 J = 1, N
         DO 20 I = 1, J
            S = 0.0D0
            DO 10 K = 1, M
               S = S + B(K,I)*B(K,J)
   10       CONTINUE
            A(I,J) = S
            A(J,I) = S
   20    CONTINUE
   30 CONTINUE
      END
C
C     Y = A X, WHERE A IS N BY N AND X IS N BY M.
      SUBROUTINE MXM(N, M, A, LDA, X, LDX, Y, LDY)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION A(LDA,*), X(LDX,*), Y(LDY,*)
      DO 40 J = 1, M
         DO 10 I = 1, N
            Y(I,J) = 0.0D0
   10    CONTINUE
         DO 30 K = 1, N
            T = X(K,J)
            DO 20 I = 1, N
               Y(I,J) = Y(I,J) + T*A(I,K)
   20       CONTINUE
   30    CONTINUE
   40 CONTINUE
      END
C
C     MODIFIED GRAM-SCHMIDT ON THE M COLUMNS OF X.
      SUBROUTINE ORTHO(N, M, X, LDX)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION X(LDX,*)
      DO 40 K = 1, M
         S = 1.0D0/SQRT(DOT(N, X(1,K), X(1,K)))
         DO 10 I = 1, N
            X(I,K) = S*X(I,K)
   10    CONTINUE
         DO 30 J = K+1, M
            R = DOT(N, X(1,K), X(1,J))
            DO 20 I = 1, N
               X(I,J) = X(I,J) - R*X(I,K)
   20       CONTINUE
   30    CONTINUE
   40 CONTINUE
      END
C
      DOUBLE PRECISION FUNCTION DOT(N, X, Y)
      DOUBLE PRECISION X(*), Y(*)
      DOT = 0.0D0
      DO 10 I = 1, N
         DOT = DOT + X(I)*Y(I)
   10 CONTINUE
      END
