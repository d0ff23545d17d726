    .macro spin
    mov $1000000, %ecx
1:  dec %ecx
    jnz 1b
    .endm

    .text
    .globl frameless, label_only, busy_rbp, tail_call, realigning
    .type frameless, @function
frameless:
    spin
    ret
    .size frameless, . - frameless

label_only:
    push %rbx
    spin
    call leaf
    pop %rbx
    ret

    .type busy_rbp, @function
busy_rbp:
    push %rbp
    push %r12
    sub $72, %rsp
    lea 8(%rsp), %rbp
    spin
    call leaf
    add $72, %rsp
    pop %r12
    pop %rbp
    ret
    .size busy_rbp, . - busy_rbp

tail_call:
    sub $24, %rsp
    spin
    add $24, %rsp
    lea nothing(%rip), %rax
    jmp *%rax

realigning:
    mov %rsp, %rax
    sub $100, %rsp
    and $-64, %rsp
    mov %rax, 8(%rsp)
    spin
    call leaf
    mov 8(%rsp), %rsp
    ret

    .section .note.GNU-stack, "", @progbits
