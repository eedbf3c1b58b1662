! The functions of hpctune.h, with Fortran's strings. Compile and link with `hpctune flags --fortran`.
module hpctune
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: hpctune_tuner, hpctune_open, hpctune_close, hpctune_input, hpctune_input_text, &
    hpctune_begin, hpctune_knob, hpctune_knob_text, hpctune_record, hpctune_items, hpctune_end, &
    hpctune_fail, hpctune_set_state, hpctune_set_limit, hpctune_ratio

  type :: hpctune_tuner
    type(c_ptr) :: handle = c_null_ptr
  end type

  abstract interface
    subroutine of_tuner(tuner) bind(c)
      import
      type(c_ptr), value :: tuner
    end subroutine
    subroutine of_number(tuner, name, number) bind(c)
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: number
    end subroutine
  end interface
  procedure(of_tuner), bind(c, name="hpctune_close") :: c_close
  procedure(of_tuner), bind(c, name="hpctune_end") :: c_end
  procedure(of_number), bind(c, name="hpctune_input") :: c_input
  procedure(of_number), bind(c, name="hpctune_record") :: c_record

  interface
    type(c_ptr) function c_open(path) bind(c, name="hpctune_open")
      import
      character(kind=c_char), intent(in) :: path(*)
    end function
    subroutine c_input_text(tuner, field, text) bind(c, name="hpctune_input_text")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: field(*), text(*)
    end subroutine
    integer(c_int) function c_begin(tuner) bind(c, name="hpctune_begin")
      import
      type(c_ptr), value :: tuner
    end function
    real(c_double) function c_knob(tuner, knob, fallback) bind(c, name="hpctune_knob")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: knob(*)
      real(c_double), value :: fallback
    end function
    type(c_ptr) function c_knob_text(tuner, knob, fallback) bind(c, name="hpctune_knob_text")
      import
      type(c_ptr), value :: tuner, fallback
      character(kind=c_char), intent(in) :: knob(*)
    end function
    subroutine c_items(tuner, items) bind(c, name="hpctune_items")
      import
      type(c_ptr), value :: tuner
      real(c_double), value :: items
    end subroutine
    subroutine c_fail(tuner, reason) bind(c, name="hpctune_fail")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: reason(*)
    end subroutine
    integer(c_int) function c_set_state(tuner, state) bind(c, name="hpctune_set_state")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: state(*)
    end function
    integer(c_int) function c_set_limit(tuner, metric, limit) bind(c, name="hpctune_set_limit")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: metric(*)
      real(c_double), value :: limit
    end function
    real(c_double) function c_ratio(tuner, metric) bind(c, name="hpctune_ratio")
      import
      type(c_ptr), value :: tuner
      character(kind=c_char), intent(in) :: metric(*)
    end function
    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  pure function ended(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1) :: ended
    ended = trim(text) // c_null_char
  end function

  type(hpctune_tuner) function hpctune_open(path)
    character(*), intent(in) :: path
    hpctune_open%handle = c_open(ended(path))
  end function

  subroutine hpctune_close(tuner)
    type(hpctune_tuner), intent(inout) :: tuner
    call c_close(tuner%handle)
    tuner%handle = c_null_ptr
  end subroutine

  subroutine hpctune_input(tuner, field, number)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: field
    real(c_double), intent(in) :: number
    call c_input(tuner%handle, ended(field), number)
  end subroutine

  subroutine hpctune_input_text(tuner, field, text)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: field, text
    call c_input_text(tuner%handle, ended(field), ended(text))
  end subroutine

  subroutine hpctune_begin(tuner, relaxed)
    type(hpctune_tuner), intent(in) :: tuner
    integer, intent(out), optional :: relaxed
    integer :: count
    count = c_begin(tuner%handle)
    if (present(relaxed)) relaxed = count
  end subroutine

  real(c_double) function hpctune_knob(tuner, knob, fallback)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: knob
    real(c_double), intent(in) :: fallback
    hpctune_knob = c_knob(tuner%handle, ended(knob), fallback)
  end function

  function hpctune_knob_text(tuner, knob, fallback) result(text)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: knob, fallback
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    type(c_ptr) :: found
    text = fallback
    found = c_knob_text(tuner%handle, ended(knob), c_null_ptr)
    if (.not. c_associated(found)) return
    call c_f_pointer(found, letters, [c_length(found)])
    text = transfer(letters, repeat(" ", size(letters)))
  end function

  subroutine hpctune_record(tuner, metric, number)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: metric
    real(c_double), intent(in) :: number
    call c_record(tuner%handle, ended(metric), number)
  end subroutine

  subroutine hpctune_items(tuner, items)
    type(hpctune_tuner), intent(in) :: tuner
    real(c_double), intent(in) :: items
    call c_items(tuner%handle, items)
  end subroutine

  subroutine hpctune_end(tuner)
    type(hpctune_tuner), intent(in) :: tuner
    call c_end(tuner%handle)
  end subroutine

  subroutine hpctune_fail(tuner, reason)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: reason
    call c_fail(tuner%handle, ended(reason))
  end subroutine

  integer function hpctune_set_state(tuner, state)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: state
    hpctune_set_state = c_set_state(tuner%handle, ended(state))
  end function

  integer function hpctune_set_limit(tuner, metric, limit)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: metric
    real(c_double), intent(in) :: limit
    hpctune_set_limit = c_set_limit(tuner%handle, ended(metric), limit)
  end function

  real(c_double) function hpctune_ratio(tuner, metric)
    type(hpctune_tuner), intent(in) :: tuner
    character(*), intent(in) :: metric
    hpctune_ratio = c_ratio(tuner%handle, ended(metric))
  end function

end module
