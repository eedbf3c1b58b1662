#include <omp.h>

#include <iostream>
#include <stdexcept>
#include <vector>

int main() {
    std::vector<int> values(1000);
    int total = 0, size = 0;
#pragma omp parallel for reduction(+ : total)
    for (std::size_t i = 0; i < values.size(); i++) {
        try {
            total += values.at(2 * i) + 1;
        } catch (const std::out_of_range &) {
            total += 1000;
        }
        if (i == 0) size = omp_get_num_threads();
    }
    std::cout << total << ' ' << size << '\n';
}
