// Prints a step every 20 ms, into the output or a file, and never flushes.
#include <chrono>
#include <fstream>
#include <iostream>
#include <thread>

int main(int count, char **words) {
    std::ios_base::sync_with_stdio(false);
    std::ofstream file;
    if (count > 1)
        file.open(words[1]);
    std::ostream &log = count > 1 ? file : std::cout;
    for (int step = 1;; step++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        log << "step " << step << '\n';
    }
}
