/* Regions of about ten microseconds that scale well, until it is killed. */
int main(void) {
    for (;;) {
#pragma omp parallel for
        for (int part = 0; part < 2; part++) {
            volatile double x = 1;
            for (int i = 0; i < 2000; i++) x = x / 3 + 1;
        }
    }
}
