program team
  use omp_lib
  implicit none
  integer :: i, total, size
  total = 0
  !$omp parallel do reduction(+:total)
  do i = 1, 1000
    total = total + i
    if (i == 1) size = omp_get_num_threads()
  end do
  print '(I0, 1X, I0)', total, size
end program
