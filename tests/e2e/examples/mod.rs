//! The example policies.
