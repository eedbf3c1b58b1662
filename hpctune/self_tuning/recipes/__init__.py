"""What hpctune knows about particular programs, as data files, and how it is applied to a job."""
