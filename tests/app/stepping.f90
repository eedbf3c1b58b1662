program stepping
  use hpctune
  implicit none
  type(hpctune_tuner) :: tuner
  integer :: step, relaxed

  tuner = hpctune_open("app.h5")
  do step = 1, 30
    if (step == 29) print '(i0)', hpctune_set_state(tuner, "exact")
    call hpctune_begin(tuner, relaxed)
    call hpctune_record(tuner, "time", 2d-3 * hpctune_knob(tuner, "grain", 1d0))
    call hpctune_items(tuner, 1d0)
    if (step >= 28) print '(a, 1x, i0)', hpctune_knob_text(tuner, "grain", "none"), relaxed
    if (step == 30) call hpctune_fail(tuner, "on purpose")
    call hpctune_end(tuner)
  end do
  call hpctune_close(tuner)
end program
