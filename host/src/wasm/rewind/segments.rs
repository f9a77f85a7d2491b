//! Joins a module's data segments. The shadow needs each once more, and Go's linker uses all 100,000 that are allowed.

use wasmparser::{DataKind, DataSectionReader, Operator};

/// Bounds what joining adds for each segment.
const WIDEST_GAP: u64 = 256;

/// Fewer segments, each with its address, that fill a memory of zeros alike. `None` unless all have plain addresses,
/// and none overlaps another.
pub fn joined(section: DataSectionReader<'_>) -> Option<Vec<(u32, Vec<u8>)>> {
    let mut segments = Vec::new();
    for segment in section {
        let segment = segment.ok()?;
        let DataKind::Active { offset_expr, .. } = segment.kind else { return None };
        let mut operators = offset_expr.get_operators_reader();
        let (Ok(Operator::I32Const { value }), Ok(Operator::End)) = (operators.read(), operators.read()) else {
            return None;
        };
        segments.push((value.cast_unsigned(), segment.data));
    }
    segments.sort_by_key(|(address, data)| (*address, data.len()));

    let mut runs: Vec<(u32, Vec<u8>)> = Vec::new();
    for (address, data) in segments {
        if let Some((start, bytes)) = runs.last_mut() {
            let gap = u64::from(address).checked_sub(u64::from(*start) + bytes.len() as u64)?;
            if gap <= WIDEST_GAP {
                bytes.resize(bytes.len() + gap as usize, 0);
                bytes.extend_from_slice(data);
                continue;
            }
        }
        runs.push((address, data.to_vec()));
    }
    Some(runs)
}
