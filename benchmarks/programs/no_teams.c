/* Takes the place of libgomp: it reports two threads, and runs each region in the caller alone. */
void GOMP_parallel(void (*code)(void *), void *data, unsigned threads, unsigned flags) {
    (void)threads, (void)flags;
    code(data);
}

void GOMP_single_copy_start(void) {}
int omp_get_active_level(void) { return 0; }
int omp_get_max_threads(void) { return 2; }
int omp_get_dynamic(void) { return 0; }
int omp_get_max_active_levels(void) { return 1; }
int omp_get_num_procs(void) { return 2; }
int omp_get_thread_limit(void) { return 2; }

/* As libgomp's, so that the library watches this runtime too. */
unsigned long long spin_count, crowded_spin_count;
__attribute__((constructor)) static void initialise(void) {
    spin_count = 300000, crowded_spin_count = 100;
}
