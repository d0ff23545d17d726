# Each function starts 64 bytes after the one before.
.macro function name
    .balign 64
    .type \name, @function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.globl _start
function _start
    .cfi_undefined rip
    call outer
    nop
end _start

# Its frame is found through rbx, which perf and DWARF number differently.
function outer
    push %rbx
    mov %rsp, %rbx
    .cfi_def_cfa rbx, 16
    .cfi_offset rbx, -16
    sub %rdi, %rsp
    call leaf
    nop
end outer

function leaf
    jmp leaf
end leaf
