//! What each instruction does to the state that must be put back.
//!
//! This fails closed. An instruction passes only if it is listed here by name, or if it belongs to a listed proposal
//! and has no immediate that could name a memory, a table, a global or a segment. A module with any other is not
//! rewound, even if the validator should one day accept it.

use wasm_encoder::ValType::{self, F32, F64, I32, I64, V128};
use wasmparser::Operator;

/// Wasmparser's names for WebAssembly 2.0 and tail calls. These proposals are finished, so they gain no instruction.
const PROPOSALS: [&str; 7] =
    ["mvp", "sign_extension", "saturating_float_to_int", "bulk_memory", "reference_types", "simd", "tail_call"];
const STATELESS_IMMEDIATES: [&str; 11] = [
    "blockty",
    "function_index",
    "hty",
    "lane",
    "lanes",
    "local_index",
    "relative_depth",
    "targets",
    "ty",
    "tys",
    "value",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryWrite {
    None,
    /// Takes an address and a value of this type, and writes at a fixed offset from the address.
    Store {
        value: ValType,
        offset: u64,
    },
    /// Takes an address, an `i32` and a length, and writes that range.
    Bulk,
}

/// `None` if it changes, or may change, what rewinding cannot put back.
pub fn memory_write(operator: &Operator<'_>) -> Option<MemoryWrite> {
    use Operator as O;
    let (value, memarg) = match operator {
        O::I32Store { memarg } | O::I32Store8 { memarg } | O::I32Store16 { memarg } => (I32, memarg),
        O::I64Store { memarg } | O::I64Store8 { memarg } | O::I64Store16 { memarg } | O::I64Store32 { memarg } => {
            (I64, memarg)
        }
        O::F32Store { memarg } => (F32, memarg),
        O::F64Store { memarg } => (F64, memarg),
        O::V128Store { memarg }
        | O::V128Store8Lane { memarg, .. }
        | O::V128Store16Lane { memarg, .. }
        | O::V128Store32Lane { memarg, .. }
        | O::V128Store64Lane { memarg, .. } => (V128, memarg),
        O::MemoryCopy { .. } | O::MemoryFill { .. } | O::MemoryInit { .. } => return Some(MemoryWrite::Bulk),
        // Every global is copied back, and an instance whose memory has grown is discarded.
        O::GlobalSet { .. } | O::MemoryGrow { .. } => return Some(MemoryWrite::None),
        _ if only_reads(operator) || is_stateless(operator) => return Some(MemoryWrite::None),
        _ => return None,
    };
    Some(MemoryWrite::Store { value, offset: memarg.offset })
}

#[rustfmt::skip]
fn only_reads(operator: &Operator<'_>) -> bool {
    use Operator::*;
    matches!(
        operator,
        GlobalGet { .. } | MemorySize { .. } | TableGet { .. } | TableSize { .. }
            | CallIndirect { .. } | ReturnCallIndirect { .. }
            | I32Load { .. } | I32Load8S { .. } | I32Load8U { .. } | I32Load16S { .. } | I32Load16U { .. }
            | I64Load { .. } | I64Load8S { .. } | I64Load8U { .. } | I64Load16S { .. } | I64Load16U { .. }
            | I64Load32S { .. } | I64Load32U { .. } | F32Load { .. } | F64Load { .. }
            | V128Load { .. } | V128Load32Zero { .. } | V128Load64Zero { .. }
            | V128Load8x8S { .. } | V128Load16x4S { .. } | V128Load32x2S { .. }
            | V128Load8x8U { .. } | V128Load16x4U { .. } | V128Load32x2U { .. }
            | V128Load8Splat { .. } | V128Load16Splat { .. } | V128Load32Splat { .. } | V128Load64Splat { .. }
            | V128Load8Lane { .. } | V128Load16Lane { .. } | V128Load32Lane { .. } | V128Load64Lane { .. }
    )
}

fn is_stateless(operator: &Operator<'_>) -> bool {
    // Wasmparser hands this macro its own table of all instructions.
    macro_rules! describe {
        ($(@$proposal:ident $name:ident $({ $($immediate:ident: $type:ty),* })? => $visit:ident ($($notes:tt)*))*) => {
            match operator {
                $(Operator::$name { .. } => (stringify!($proposal), &[$($(stringify!($immediate)),*)?]),)*
                _ => return false,
            }
        };
    }
    let (proposal, immediates): (&str, &[&str]) = wasmparser::for_each_operator!(describe);
    PROPOSALS.contains(&proposal) && immediates.iter().all(|name| STATELESS_IMMEDIATES.contains(name))
}

#[cfg(test)]
mod tests {
    use wasmparser::MemArg;

    use super::*;

    #[test]
    fn an_instruction_that_is_not_known_to_be_harmless_is_refused() {
        let memarg = MemArg { align: 2, max_align: 2, offset: 8, memory: 0 };
        for operator in [
            Operator::I32AtomicStore { memarg },
            Operator::I32AtomicRmwAdd { memarg },
            Operator::MemoryDiscard { mem: 0 },
            Operator::StructSet { struct_type_index: 0, field_index: 0 },
            Operator::AtomicFence,
            Operator::I8x16RelaxedSwizzle,
            Operator::TableSet { table: 0 },
            Operator::DataDrop { data_index: 0 },
        ] {
            assert_eq!(memory_write(&operator), None, "{operator:?}");
        }
        for operator in [Operator::I32Add, Operator::LocalSet { local_index: 0 }, Operator::V128Load32Zero { memarg }] {
            assert_eq!(memory_write(&operator), Some(MemoryWrite::None), "{operator:?}");
        }
        assert_eq!(memory_write(&Operator::F32Store { memarg }), Some(MemoryWrite::Store { value: F32, offset: 8 }));
    }
}
