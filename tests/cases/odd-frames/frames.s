    .macro function name
    .text
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .endm
    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm
    .macro spin
    mov $1000000, %ecx
1:  dec %ecx
    jnz 1b
    .endm

# A leaf that takes its return address off the stack, as vfork does.
function popped_return
    pop %rdx
    .cfi_adjust_cfa_offset -8
    .cfi_register rip, rdx
    push $0
    .cfi_adjust_cfa_offset 8
    spin
    mov %rdx, (%rsp)
    ret
end popped_return

# Keeps its return address in a register that its callee saves and overwrites.
function kept_return
    push %r13
    .cfi_adjust_cfa_offset 8
    .cfi_offset r13, -16
    mov 8(%rsp), %r13
    .cfi_register rip, r13
    movq $0, 8(%rsp)
    call clobber
    mov %r13, 8(%rsp)
    .cfi_offset rip, -8
    pop %r13
    .cfi_adjust_cfa_offset -8
    ret
end kept_return

function clobber
    push %r13
    .cfi_adjust_cfa_offset 8
    .cfi_offset r13, -16
    xor %r13d, %r13d
    call leaf
    pop %r13
    .cfi_adjust_cfa_offset -8
    ret
end clobber

# As in OpenSSL: the old stack pointer is first in rax, then in the frame.
function loaded_base
    mov %rsp, %rax
    .cfi_def_cfa_register rax
    sub $200, %rsp
    and $-64, %rsp
    spin
    mov %rax, 24(%rsp)
    .cfi_escape 0x0f, 5, 0x77, 24, 0x06, 0x23, 8
    call leaf
    mov 24(%rsp), %rsp
    .cfi_def_cfa rsp, 8
    ret
end loaded_base

# Saves the frame base of its caller below the stack pointer.
function red_zone
    mov %rbp, -120(%rsp)
    .cfi_offset rbp, -128
    xor %ebp, %ebp
    spin
    mov -120(%rsp), %rbp
    ret
end red_zone

    .section .note.GNU-stack, "", @progbits
