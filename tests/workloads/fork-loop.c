// Runs `true` over and over, and prints a dot each time. Usage: run PAUSE_MICROSECONDS
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  while (argc == 2 && write(1, ".", 1) == 1) {
    if (vfork() == 0) _exit(execl("/bin/true", "true", NULL));
    wait(NULL);
    usleep(atoi(argv[1]));
  }
  return 2;
}
