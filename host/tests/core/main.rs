//! What holds across the host's modules, checked through the library.

mod checker;
mod grants;
mod laws;
mod layering;
mod limits;
mod native;
mod parity;
mod parsers;
mod plans;
mod queries;
mod shadow;
