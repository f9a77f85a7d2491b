//! The guarantees, each in a test named after it.
