! Shocks of the two-dimensional Burgers equation in a periodic channel made of unequal blocks, by
! MUSCL finite volumes and Heun's method.
! Style: derived types with allocatable components, ASSOCIATE, a limiter with min, max and sign.
! Usage: multiblock_flow [cells across the channel] [steps]
module meshes
  implicit none
  integer, parameter :: dp = kind(1.0d0)

  type :: block_t
    integer :: ni, nj, west, east
    real(dp), allocatable :: q(:,:), q_old(:,:), flux_i(:,:), flux_j(:,:)
  end type block_t

  type :: mesh_t
    real(dp) :: h
    type(block_t), allocatable :: block(:)
  end type mesh_t
contains
  subroutine build_mesh(mesh, n)
    type(mesh_t), intent(out) :: mesh
    integer, intent(in) :: n
    real(dp), parameter :: pi = 3.14159265358979323846_dp
    integer :: widths(4), b, i, j
    real(dp) :: x, y
    widths = [n / 2, n, n / 4, 3 * n / 4]
    mesh%h = 1.0_dp / n
    allocate(mesh%block(size(widths)))
    do b = 1, size(widths)
      associate (blk => mesh%block(b), ni => widths(b))
        blk%ni = ni
        blk%nj = n
        blk%west = modulo(b - 2, size(widths)) + 1
        blk%east = modulo(b, size(widths)) + 1
        allocate(blk%q(-1:ni+2,-1:n+2), blk%q_old(ni,n), blk%flux_i(0:ni,n), blk%flux_j(ni,0:n))
        blk%q = 0.0_dp
        do j = 1, n
          do i = 1, ni
            x = (sum(widths(:b-1)) + i - 0.5_dp) / sum(widths)
            y = (j - 0.5_dp) / n
            blk%q(i,j) = 0.4_dp + 0.5_dp * sin(6 * pi * x) * cos(2 * pi * y) &
                       + 0.2_dp * sin(2 * pi * (x + 2 * y))
          end do
        end do
      end associate
    end do
  end subroutine build_mesh

  subroutine fill_ghost_cells(mesh)
    type(mesh_t), intent(inout) :: mesh
    integer :: b, w, e, ni, nj, j, g
    do b = 1, size(mesh%block)
      w = mesh%block(b)%west
      e = mesh%block(b)%east
      ni = mesh%block(b)%ni
      nj = mesh%block(b)%nj
      do j = 1, nj
        do g = 1, 2
          mesh%block(b)%q(1-g,j) = mesh%block(w)%q(mesh%block(w)%ni+1-g,j)
          mesh%block(b)%q(ni+g,j) = mesh%block(e)%q(g,j)
        end do
      end do
      mesh%block(b)%q(:,-1:0) = mesh%block(b)%q(:,nj-1:nj)
      mesh%block(b)%q(:,nj+1:nj+2) = mesh%block(b)%q(:,1:2)
    end do
  end subroutine fill_ghost_cells

  pure real(dp) function minmod(a, b)
    real(dp), intent(in) :: a, b
    minmod = sign(1.0_dp, a) * max(0.0_dp, min(abs(a), sign(1.0_dp, a) * b))
  end function minmod

  ! Rusanov's flux through the face between q2 and q3.
  pure real(dp) function face_flux(q1, q2, q3, q4)
    real(dp), intent(in) :: q1, q2, q3, q4
    real(dp) :: ql, qr
    ql = q2 + 0.5_dp * minmod(q2 - q1, q3 - q2)
    qr = q3 - 0.5_dp * minmod(q3 - q2, q4 - q3)
    face_flux = 0.25_dp * (ql**2 + qr**2) - 0.5_dp * max(abs(ql), abs(qr)) * (qr - ql)
  end function face_flux

  ! An Euler step, blended with the state at the start of the time step.
  subroutine stage(mesh, dt, weight)
    type(mesh_t), intent(inout) :: mesh
    real(dp), intent(in) :: dt, weight
    integer :: b, i, j
    call fill_ghost_cells(mesh)
    do b = 1, size(mesh%block)
      associate (q => mesh%block(b)%q, f => mesh%block(b)%flux_i, g => mesh%block(b)%flux_j, &
                 ni => mesh%block(b)%ni, nj => mesh%block(b)%nj)
        do j = 1, nj
          do i = 0, ni
            f(i,j) = face_flux(q(i-1,j), q(i,j), q(i+1,j), q(i+2,j))
          end do
        end do
        do j = 0, nj
          do i = 1, ni
            g(i,j) = face_flux(q(i,j-1), q(i,j), q(i,j+1), q(i,j+2))
          end do
        end do
        do j = 1, nj
          do i = 1, ni
            q(i,j) = (1.0_dp - weight) * mesh%block(b)%q_old(i,j) &
                   + weight * (q(i,j) - dt / mesh%h * (f(i,j) - f(i-1,j) + g(i,j) - g(i,j-1)))
          end do
        end do
      end associate
    end do
  end subroutine stage
end module meshes

program multiblock_flow
  use, intrinsic :: iso_fortran_env, only: error_unit
  use meshes
  implicit none
  type(mesh_t) :: mesh
  integer :: n = 320, steps = 300, step, status, b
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
    write (error_unit, '(a)') 'usage: multiblock_flow [cells across >= 8] [steps >= 1]'
    stop 2
  end if

  call build_mesh(mesh, n)
  do step = 1, steps
    do b = 1, size(mesh%block)
      mesh%block(b)%q_old = mesh%block(b)%q(1:mesh%block(b)%ni,1:mesh%block(b)%nj)
    end do
    call stage(mesh, 0.25_dp * mesh%h, 1.0_dp)
    call stage(mesh, 0.25_dp * mesh%h, 0.5_dp)
  end do

  do b = 1, size(mesh%block)
    associate (q => mesh%block(b)%q(1:mesh%block(b)%ni,1:mesh%block(b)%nj))
      print '(a, i2, 3(a, es20.12))', 'block', b, '  mass', mesh%h**2 * sum(q), &
          '  energy', 0.5_dp * mesh%h**2 * sum(q**2), '  peak', maxval(q)
    end associate
  end do
end program multiblock_flow
