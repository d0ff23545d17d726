// Takes memory in known amounts and in several ways, one step for each line of its input, and
// answers each with a line.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STEP __attribute__((noipa))
enum { MB = 1 << 20, PAGE = 4096, SIZE = 16 * MB };

static char *map(size_t size, int flags) {
  char *memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (memory == MAP_FAILED) abort();
  madvise(memory, size, MADV_NOHUGEPAGE);
  return memory;
}

static inline __attribute__((always_inline)) char *touch(char *memory, size_t size) {
  for (size_t at = 0; at < size; at += PAGE) ((volatile char *)memory)[at] = 1;
  return memory;
}

STEP char *small_pages(void) { return touch(map(SIZE, 0), SIZE); }
STEP char *unmapped_later(void) { return touch(map(SIZE, 0), SIZE); }
STEP char *half_given_back(void) { return touch(map(2 * SIZE, 0), 2 * SIZE); }
STEP char *moved_later(void) { return touch(map(SIZE + PAGE, 0), SIZE); }
STEP char *in_its_place(void) { return touch(map(SIZE + 2 * MB, 0), SIZE); }
STEP char *without_end(void) { return touch(map(MB, 0), MB); }

STEP char *huge_pages(void) {
  char *memory = (char *)(((size_t)map(SIZE + 2 * MB, 0) + 2 * MB - 1) & -(size_t)(2 * MB));
  madvise(memory, SIZE, MADV_HUGEPAGE);
  return touch(memory, SIZE);
}

// These faults map the page of zeros, which takes no memory.
STEP void only_read(void) {
  volatile char *memory = map(SIZE, 0);
  for (size_t at = 0; at < SIZE; at += PAGE) (void)memory[at];
}

// Each of these faults maps 16 pages, and is 2 MB from the last, where a huge page would fit. Before
// Linux 6.2, every 65th also adds all those pages to the process's count at once.
STEP void file_pages(void) {
  static char block[1 << 16] = {1};
  int file = memfd_create("pages", 0);
  for (size_t at = 0; at < SIZE; at += sizeof block)
    if (write(file, block, sizeof block) != sizeof block) abort();
  volatile char *memory = mmap(0, SIZE, PROT_READ, MAP_SHARED, file, 0);
  for (size_t first = 0; first < 2 * MB; first += PAGE)
    for (size_t at = first; at < SIZE; at += 2 * MB) (void)memory[at];
}

int main(void) {
  char line[16], *unmapped = 0, *halved = 0, *moved = 0;
  while (puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin)) {
    if (!strcmp(line, "take\n")) {
      small_pages(), huge_pages(), only_read(), file_pages();
      unmapped = unmapped_later(), halved = half_given_back(), moved = moved_later();
    } else if (!strcmp(line, "give\n")) {
      // Its last page is in the way, so it cannot grow where it is.
      if (mremap(moved, SIZE, 4 * SIZE, MREMAP_MAYMOVE) == MAP_FAILED) abort();
      munmap(unmapped, SIZE);
      madvise(halved, SIZE, MADV_DONTNEED);
      in_its_place();
    } else if (!strcmp(line, "populate\n")) {
      map(4 * SIZE, MAP_POPULATE);
    } else if (!strcmp(line, "exhaust\n")) {
      // The bound is for a limit that does not work.
      for (int count = 0; count < 256; count++) without_end();
    }
  }
}
