! Prints a step every 20 ms, into the output or a file, and never flushes.
program steps
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import
      integer(c_int), value :: microseconds
    end function
  end interface
  character(200) :: name
  integer :: unit = 6, step, ignored
  if (command_argument_count() > 0) then
    call get_command_argument(1, name)
    open (newunit=unit, file=name)
  end if
  do step = 1, 1000000
    ignored = usleep(20000)
    write (unit, '(a, i0)') 'step ', step
  end do
end program
