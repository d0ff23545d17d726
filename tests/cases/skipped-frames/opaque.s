# Neither function can be reached from a label, and neither has a `ret`.
    .macro spin
    mov $1000000, %ecx
1:  dec %ecx
    jnz 1b
    .endm

    .text
    .globl opaque
opaque:
    ud2
    .org opaque + 16
    spin
    pop %rcx
    jmp *%rcx

    .org opaque + 48
    push %rbp
    mov %rsp, %rbp
    push 8(%rbp)
    spin
    jmp 2f
2:  leave
    pop %rcx
    jmp *%rcx
    .org opaque + 96

    .section .note.GNU-stack, "", @progbits
