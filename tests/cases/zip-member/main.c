#include "variant.h"
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void function(void);

/* Maps the code of the archive's `count`th library, which needs no relocation, and returns its entry. */
FRAME function *load(const char *path, int count)
{
    struct { Elf64_Ehdr file; Elf64_Phdr segments[16]; } head;
    int archive = open(path, O_RDONLY);
    off_t start = 0;
    while (count) {
        REQUIRE(pread(archive, &head, sizeof head, start += 16384) == sizeof head);
        count -= memcmp(&head, ELFMAG, SELFMAG) == 0;
    }
    Elf64_Phdr *code = head.segments;
    while (!(code->p_flags & PF_X)) code++;
    char *at = mmap(NULL, code->p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE, archive, start + code->p_offset);
    REQUIRE(at != MAP_FAILED);
    return (function *)(at + head.file.e_entry - code->p_vaddr);
}

int main(int argc, char **argv)
{
    function *red = load("app.zip", 1), *blue = load("app.zip", 2), *green = load(argv[0], 1);
    slice = SECONDS / 3;
    VARIANT("red", red());
    VARIANT("blue", blue());
    VARIANT("green", green());
    return 0;
}
