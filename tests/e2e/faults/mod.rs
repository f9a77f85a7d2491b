//! Faults that operators are known for.
