    .text
# call_on(function, top): the tables lead back to the caller's stack.
    .globl call_on
    .type call_on, @function
call_on:
    .cfi_startproc
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    mov %rsi, %rsp
    call *%rdi
    leave
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc
    .size call_on, . - call_on

# switch_to(&saved, sp), without tables.
    .globl switch_to
    .type switch_to, @function
switch_to:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret
    .size switch_to, . - switch_to

    .section .note.GNU-stack, "", @progbits
