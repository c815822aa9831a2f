// What an emulated kernel needs from the scheduler.
#pragma once
#pragma GCC visibility push(default)

namespace emulator {

using Word = unsigned long long;

struct Index {
    unsigned x, y;
};

// Where the running thread is.
extern struct Place {
    Index thread, block, block_size, grid_size;
} place;

struct Kernel {
    void (*call)(void** arguments);
    char *shared_begin, *shared_end;
    unsigned max_threads;
};

// What the lanes of a warp brought to a shuffle or a ballot.
struct Exchange {
    Word values[32];
    unsigned nonzero;
};

void barrier(int line);
const Exchange& exchange(unsigned mask, Word value);
void maybe_yield();

// Counts one piece of work for the running block. Tests plant the calls.
void tally();

// Runs a whole grid. Returns null, or what went wrong.
const char* launch(Kernel kernel, Index grid, Index block, void** arguments, Word seed);

}  // namespace emulator

#pragma GCC visibility pop
