// Each function starts 64 bytes after the one before.
.macro function name
    .balign 64
    .type \name, %function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.globl _start
function _start
    .cfi_undefined x30
    bl outer
    nop
end _start

// It signs its return address, and its frame is found through x19.
function outer
    paciasp
    .cfi_negate_ra_state
    stp x19, x30, [sp, -16]!
    mov x19, sp
    .cfi_def_cfa x19, 16
    .cfi_offset x19, -16
    .cfi_offset x30, -8
    sub sp, sp, x0
    bl leaf
    nop
end outer

// Its return address stays in the link register.
function leaf
    b leaf
end leaf
