// Runs the threads of a CUDA grid as fibers, in an order chosen to expose races.
//
// Blocks start in a scrambled order, and a few are under way at once. Within a block, the warp of
// highest priority runs until it has to wait, so the others starve; priorities change at random.
// A thread yields at barriers, shuffles and ballots, and now and then before an atomic.
#include "scheduler.h"

#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <numeric>
#include <random>
#include <vector>

namespace emulator {

Place place;

namespace {

constexpr int RESIDENT_BLOCKS = 3, MAX_WARPS = 32, STACK_BYTES = 32 * 1024 + 320, POISON = 0x6B;

enum class State { ready, at_exchange, at_barrier, done };

struct Fiber {
    jmp_buf context;
    bool has_stack;
    State state;
    Word offer;
};

struct Warp {
    Fiber lanes[32];
    Exchange exchange;
    bool can_run;
};

struct Block {
    Index index;
    Warp warps[MAX_WARPS];
    std::vector<int> by_priority;
    std::vector<char> shared;  // While another block runs.
    int barrier_line;
};

Block blocks[RESIDENT_BLOCKS];
Block* block;
Warp* warp;
Fiber* fiber;

Kernel kernel;
void** arguments;
std::minstd_rand luck;
jmp_buf scheduler;
sigjmp_buf abandon;
const char* failure;
std::map<std::pair<unsigned, unsigned>, Word> tallies;
bool wants_switch;  // To another block, so that it can slip in before an atomic.

[[noreturn]] void fail(const char* why) {
    failure = why;
    siglongjmp(abandon, 1);
}

void yield(State state) {
    fiber->state = state;
    if (!_setjmp(fiber->context)) _longjmp(scheduler, 1);
}

// A fiber serves one thread after another. `setcontext` is slow, so it only starts fibers.
void serve() {
    for (;;) {
        kernel.call(arguments);
        yield(State::done);
    }
}

[[gnu::noinline]] void start_fiber() {
    static char* stacks[RESIDENT_BLOCKS][MAX_WARPS * 32];
    char*& stack = stacks[block - blocks][place.thread.x];
    if (!stack) stack = static_cast<char*>(malloc(STACK_BYTES));
    ucontext_t fresh;
    getcontext(&fresh);
    fresh.uc_stack = {stack, 0, STACK_BYTES};
    fresh.uc_link = nullptr;
    makecontext(&fresh, serve, 0);
    fiber->has_stack = true;
    setcontext(&fresh);
}

[[gnu::noinline]] void resume_fiber() {
    if (_setjmp(scheduler)) return;
    if (fiber->has_stack) _longjmp(fiber->context, 1);
    start_fiber();
}

void complete_exchange() {
    warp->exchange.nonzero = 0;
    for (int lane = 0; lane < 32; ++lane) {
        warp->exchange.values[lane] = warp->lanes[lane].offer;
        warp->exchange.nonzero |= unsigned(warp->lanes[lane].offer != 0) << lane;
        warp->lanes[lane].state = State::ready;
    }
}

void step_warp(int index) {
    warp = &block->warps[index];
    int ready = 0, exchanging = 0;
    const int scramble = luck() % 32;
    for (int turn = 0; turn < 32; ++turn) {
        fiber = &warp->lanes[turn ^ scramble];
        place.thread = {unsigned(index * 32 + (turn ^ scramble)), 0};
        if (fiber->state == State::ready) resume_fiber();
        ready += fiber->state == State::ready;
        exchanging += fiber->state == State::at_exchange;
    }
    if (exchanging == 32) complete_exchange();
    else if (exchanging && !ready) fail("some lanes of a warp missed a shuffle or ballot");
    warp->can_run = ready || exchanging;
}

// Returns false if every thread has ended instead.
bool open_barrier() {
    unsigned waiting = 0;
    for (int index : block->by_priority) {
        block->warps[index].can_run = true;
        for (Fiber& lane : block->warps[index].lanes) {
            if (lane.state != State::at_barrier) continue;
            lane.state = State::ready;
            ++waiting;
        }
    }
    if (waiting && waiting != place.block_size.x) fail("some threads of a block missed a barrier");
    block->barrier_line = 0;
    return waiting;
}

// Returns false once the block has ended.
bool run_block(int steps) {
    std::vector<int>& order = block->by_priority;
    place.block = block->index;
    for (wants_switch = false; steps && !wants_switch; --steps) {
        const auto next = std::find_if(order.begin(), order.end(),
                                       [](int index) { return block->warps[index].can_run; });
        if (next != order.end()) step_warp(*next);
        else if (!open_barrier()) return false;
        if (luck() % 32 == 0) std::shuffle(order.begin(), order.end(), luck);
    }
    return true;
}

void start_block(Block& fresh, Word number) {
    fresh.index = {unsigned(number % place.grid_size.x), unsigned(number / place.grid_size.x)};
    fresh.shared.assign(kernel.shared_end - kernel.shared_begin, char(POISON));
    fresh.barrier_line = 0;
    fresh.by_priority.resize(place.block_size.x / 32);
    std::iota(fresh.by_priority.begin(), fresh.by_priority.end(), 0);
    std::shuffle(fresh.by_priority.begin(), fresh.by_priority.end(), luck);
    for (int index : fresh.by_priority) {
        fresh.warps[index].can_run = true;
        for (Fiber& lane : fresh.warps[index].lanes) lane.state = State::ready;
    }
}

void run_grid() {
    const Word count = Word(place.grid_size.x) * place.grid_size.y, first = luck();
    Word stride = luck(), started = 0;
    while (std::gcd(stride, count) != 1) ++stride;
    const auto start_next = [&](Block& slot) {
        if (started == count) return false;
        start_block(slot, (first + started++ * stride) % count);
        return true;
    };

    std::vector<Block*> resident;
    for (Block& slot : blocks)
        if (start_next(slot)) resident.push_back(&slot);
    while (!resident.empty()) {
        const auto chosen = resident.begin() + luck() % resident.size();
        block = *chosen;
        std::copy(block->shared.begin(), block->shared.end(), kernel.shared_begin);
        if (run_block(1 + luck() % 24))
            std::copy(kernel.shared_begin, kernel.shared_end, block->shared.begin());
        else if (!start_next(*block))
            resident.erase(chosen);
    }
}

// A guard page raises the first. The compiler's own checks raise one of the others.
constexpr int FAULTS[] = {SIGSEGV, SIGILL, SIGTRAP};

void on_fault(int signal) {
    fail(signal == SIGSEGV ? "an access outside a buffer"
                           : "a misaligned access, an index outside an array, or an overflow");
}

}  // namespace

void barrier(int line) {
    if (block->barrier_line && block->barrier_line != line) fail("threads met different barriers");
    block->barrier_line = line;
    yield(State::at_barrier);
}

const Exchange& exchange(unsigned mask, Word value) {
    if (~mask) fail("only shuffles and ballots of whole warps are emulated");
    fiber->offer = value;
    yield(State::at_exchange);
    return warp->exchange;
}

void maybe_yield() {
    if (luck() % 4) return;
    wants_switch = true;
    yield(State::ready);
}

void tally() { ++tallies[{place.block.x, place.block.y}]; }

// The total and the busiest block's since the last call.
extern "C" void take_tallies(Word* out) {
    out[0] = out[1] = 0;
    for (const auto& [_, count] : tallies) out[0] += count, out[1] = std::max(out[1], count);
    tallies.clear();
}

const char* launch(Kernel launched, Index grid, Index size, void** addresses, Word seed) {
    if (!grid.x || grid.x > 0x7fffffff || !grid.y || grid.y > 0xffff) return "a bad grid size";
    if (!size.x || size.x % 32 || size.x > std::min(launched.max_threads, 1024u) || size.y != 1)
        return "a bad block size";
    kernel = launched;
    arguments = addresses;
    place.grid_size = grid;
    place.block_size = size;
    luck.seed(seed);
    failure = nullptr;

    struct sigaction action = {}, previous[std::size(FAULTS)];
    action.sa_handler = on_fault;
    for (size_t i = 0; i < std::size(FAULTS); ++i) sigaction(FAULTS[i], &action, &previous[i]);
    if (!sigsetjmp(abandon, 1)) run_grid();
    for (size_t i = 0; i < std::size(FAULTS); ++i) sigaction(FAULTS[i], &previous[i], nullptr);

    if (failure)  // Fibers were left in the middle of the kernel.
        for (Block& slot : blocks)
            for (Warp& each : slot.warps)
                for (Fiber& lane : each.lanes) lane.has_stack = false;
    return failure;
}

}  // namespace emulator
