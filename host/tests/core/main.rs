//! What holds across the host's modules, checked through the library.

mod laws;
mod layering;
mod parsers;
mod queries;
