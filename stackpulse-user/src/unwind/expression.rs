//! DWARF expressions, run in bounded time and without allocation: section 2.5 of
//! <https://dwarfstd.org/doc/DWARF5.pdf>.

use gimli::{
    Encoding, EndianSlice, Evaluation, EvaluationResult, Format, LittleEndian, Location, Piece,
    Value,
};

use super::machine::Machine;
use super::rule::{Recover, Register};
use crate::model::Truncation;

const MAX_OPERATIONS: u32 = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

struct OnStack;

impl<'a> gimli::EvaluationStorage<Bytes<'a>> for OnStack {
    type Stack = [Value; 32];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 1];
    type Result = [Piece<Bytes<'a>>; 1];
}

/// The word at `base` + `offset`, plus `amount`.
pub fn loaded_plus(base: Register, offset: i64, amount: i64) -> Recover {
    let add = |number: i64| {
        [&[gimli::DW_OP_const8s.0][..], &number.to_le_bytes(), &[gimli::DW_OP_plus.0]].concat()
    };
    let code =
        [&[gimli::DW_OP_bregx.0, base, 0][..], &add(offset), &[gimli::DW_OP_deref.0], &add(amount)];
    Recover::IsExpression(code.concat().into())
}

/// An expression for a register starts with the CFA on its stack.
pub fn evaluate(
    code: &[u8],
    cfa: Option<u64>,
    machine: &mut Machine<'_>,
) -> Result<u64, Truncation> {
    let encoding =
        Encoding { address_size: machine.abi.word() as u8, format: Format::Dwarf32, version: 4 };
    let mut evaluation = Evaluation::<_, OnStack>::new_in(Bytes::new(code, LittleEndian), encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state {
            Ok(EvaluationResult::Complete) => break,
            Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                let register = register.0.try_into().map_err(|_| Truncation::BadRule)?;
                evaluation.resume_with_register(Value::Generic(machine.get(register)?))
            }
            Ok(EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. }) => {
                let value = machine.read(address)? & u64::MAX >> (64 - 8 * size);
                evaluation.resume_with_memory(Value::Generic(value))
            }
            _ => return Err(Truncation::BadRule),
        };
    }
    match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Ok(*address),
        _ => Err(Truncation::BadRule),
    }
}
